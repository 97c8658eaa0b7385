"""A service and its client in Python, which call libgpool through ctypes.

Without arguments this is the service, and takes its tasks in batches, as a model on a GPU would.
With arguments it is the client, and sends each of them as a task.

    gpool serve shout --native -- python3 shout.py
    python3 shout.py hello world        # or: echo hello | gpool map shout
"""

import ctypes
import sys
from typing import Callable, List, Optional

ERROR, AGAIN, OK, TASK_FAILED = -1, 0, 1, 2
FOR_EVER = -1
BATCH = 32

gpool = ctypes.CDLL("libgpool.so.1")
gpool.gpool_error.restype = ctypes.c_char_p
gpool.gpool_executor_open.restype = gpool.gpool_client_open.restype = ctypes.c_void_p


def opened(handle: Optional[int]) -> ctypes.c_void_p:
    if not handle:
        sys.exit(gpool.gpool_error().decode())
    return ctypes.c_void_p(handle)


def get(call: Callable[..., int], handle: ctypes.c_void_p, timeout_ms: int) -> Optional[bytes]:
    data, size = ctypes.c_void_p(), ctypes.c_size_t()
    status = call(handle, ctypes.byref(data), ctypes.byref(size), timeout_ms)
    if status == ERROR:
        sys.exit(gpool.gpool_error().decode())
    if status == TASK_FAILED:
        sys.exit(ctypes.string_at(data, size.value).decode())
    return ctypes.string_at(data, size.value) if status == OK else None


def model(batch: List[bytes]) -> List[bytes]:
    return [task.upper() for task in batch]


def serve() -> None:
    executor = opened(gpool.gpool_executor_open())
    while True:
        batch: List[bytes] = []
        # Wait for one task, and then fill the batch with the tasks that have already arrived.
        while len(batch) < BATCH:
            task = get(gpool.gpool_executor_take, executor, 0 if batch else FOR_EVER)
            if task is None:
                break
            batch.append(task)
        for result in model(batch):
            gpool.gpool_executor_answer(executor, result, ctypes.c_size_t(len(result)))


def ask(words: List[str]) -> None:
    client = opened(gpool.gpool_client_open(b"shout", b"auto", 0))
    tasks, sent, received = [word.encode() for word in words], 0, 0
    while received < len(tasks):
        while sent < len(tasks) and gpool.gpool_client_send(
                client, tasks[sent], ctypes.c_size_t(len(tasks[sent]))) == OK:
            sent += 1
        result = get(gpool.gpool_client_receive, client, FOR_EVER)
        if result is not None:
            print(result.decode())
            received += 1
    gpool.gpool_client_close(client)


if __name__ == "__main__":
    ask(sys.argv[1:]) if sys.argv[1:] else serve()
