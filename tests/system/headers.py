"""Generated #SBATCH headers that ask for what one node can give, in the forms that people use."""

import random
from dataclasses import dataclass, field

CPUS, GPUS, MEM_MIB = 256, 32, 1024 * 1024
LETTERS = {"time": "t", "job-name": "J", "output": "o", "error": "e", "cpus-per-task": "c",
           "ntasks": "n", "nodes": "N", "array": "a", "gpus": "G"}
PREFIXES = {"output": "out", "error": "err", "job-name": "job", "array": "arr",
            "ntasks-per-node": "tasks-per-node", "cpus-per-task": "cpus-per-t"}
TIMES = ["5", "90", "5:30", "90:00", "1:2:3", "02:00:00", "1:99:99", "1-2", "1-2:3", "2-00:00:00",
         "0-72:00:00", "1-2:3:4", "1-", "0", "UNLIMITED", "infinite", "-1"]
SIZES = ["512", "4G", "4g", "2GB", "3gb", "1500K", "800M", "640mb", "10000"]
ARRAYS = ["0-2", "1-5:2", "1,3", "3,1,1", "0-2%2", "7", "1-2,9", "[1-2]", "4-5,", "0-1%0",
          "10-20:10", "1,4-8:4"]
FILES = ["log", "%x.log", "run-%j", "%x_%6j.txt", "%u.%J", "%N-%n-%t", "100%%", "a%z", "%s.%4x",
         "%a", "%3a_%A", "with space"]
REMARKS = ["", "", "", " # why", "\t# 注释", "#glued", "  ## --mem=1"]
FILLERS = ["", "# a remark", "##SBATCH --mem=99G", "# SBATCH -c 9", "#SBATCH", "   "]


@dataclass
class Header:
    text: str = ""
    arguments: list = field(default_factory=list)
    environment: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)  # the options that should take effect


def gpu_options(rng, has_tasks):
    count = rng.choice([1, 1, 2, 4])
    return rng.choice([
        {}, {}, {"gres": f"gpu:{count}"}, {"gres": f"gpu:a100:{count}"}, {"gres": "gpu"},
        {"gres": "gpu:a100"}, {"gres": f"gpu:1,gpu:{count}"}, {"gpus": str(count)},
        {"gpus": f"a100:{count}"}, {"gpus-per-node": str(count)}, {"gres": "gpu:0"},
        {"gres": "none"}, {"gpus-per-task": rng.choice("12")} if has_tasks else {}])


def choose_options(rng):
    options = rng.choice([{}, {}, {"ntasks": rng.choice("1124")},
                          {"ntasks-per-node": rng.choice("124")},
                          {"ntasks": "2", "ntasks-per-node": "2"}])
    gpus = gpu_options(rng, "ntasks" in options)
    has_gpus = gpus and gpus.get("gres") not in ("gpu:0", "none")
    options |= gpus
    options |= rng.choice([{}, {"cpus-per-task": rng.choice("1236")},
                           {"cpus-per-task": rng.choice("248")},
                           {"cpus-per-gpu": rng.choice("46")} if has_gpus else {}])
    options |= rng.choice([{}, {"mem": rng.choice(SIZES)}, {"mem": rng.choice(SIZES)},
                           {"mem-per-cpu": rng.choice(SIZES)},
                           {"mem-per-gpu": rng.choice(SIZES)} if has_gpus else {}])
    for name, chance, values in [
            ("time", 0.8, TIMES), ("nodes", 0.4, ["1", "1-1"]), ("array", 0.12, ARRAYS),
            ("job-name", 0.7, ["train", "a b", "x#1", "résumé", "$USER"]), ("output", 0.6, FILES),
            ("error", 0.3, [f"e-{name}" for name in FILES]), ("open-mode", 0.1, ["append"])]:
        if rng.random() < chance:
            options[name] = rng.choice(values)
    if "array" in options:
        options |= {name: options[name] + ".%a" for name in ("output", "error") if name in options}
    return options


def spell(rng, name, value):
    if set(value) & set(" #") or rng.random() < 0.1:
        value = rng.choice(["'%s'", '"%s"']) % value
    forms = [f"--{name}={value}"] * 3 + [f"--{name} {value}", f"--{name}\n#SBATCH {value}"]
    forms += [f"-{LETTERS[name]}{gap}{value}" for gap in ["", " "] * 2 if name in LETTERS]
    forms += [f"--{PREFIXES[name]}={value}"] if name in PREFIXES else []
    return rng.choice(forms)


def generate(seed):
    rng = random.Random(seed)
    header = Header(options=choose_options(rng))
    overruled = {"time": "17", "mem": "777", "job-name": "overruled", "cpus-per-task": "5"}
    variables = {"time": "SBATCH_TIMELIMIT", "job-name": "SBATCH_JOB_NAME"}
    early, lines = [], []
    for name, value in rng.sample(sorted(header.options.items()), len(header.options)):
        place = rng.choice(["script"] * 6 + ["command line", "environment"])
        if name in overruled and rng.random() < 0.3:
            early.append(f"#SBATCH {spell(rng, name, overruled[name])}")
        if place == "command line":
            header.arguments.append(f"--{name}={value}")
        elif place == "environment" and name in variables:
            header.environment[variables[name]] = value
        elif lines and lines[-1].startswith("#SBATCH -") and lines[-1].count("#") == 1 \
                and rng.random() < 0.2:
            lines[-1] += " " + spell(rng, name, value)
        else:
            lines.append("#SBATCH" + rng.choice([" ", " ", "\t", "  "]) + spell(rng, name, value)
                         + rng.choice(REMARKS))
            lines += rng.sample(FILLERS, rng.random() < 0.2)
    ignored = rng.choice([[], [], [" #SBATCH --time=3"], ["true", "#SBATCH --gres=gpu:3"]])
    header.text = "\n".join([rng.choice(["#!/bin/bash", "#! /bin/sh"]),
                             *early, *lines, *ignored, ""])
    return header
