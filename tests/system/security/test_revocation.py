"""No token, earlier key or open connection gets round a revocation."""

from grid import User
from peer import Client, Keys, membership, parse_token, pb


def claim(keys, role, name, **fields):
    return pb.Claim(role=role, name=name, key=keys.public, transport_key=keys.transport_public,
                    **fields)


def greet_with(token):
    """Opens a connection with the token, and returns a function that joins over it later."""
    parsed = parse_token(token)
    invitation = Keys(parsed.invitation_seed)
    client = Client(invitation, parsed.grid)
    stem = client.ask(hello=pb.Empty()).welcome.invitation.claims
    return lambda keys, role, name: client.ask(join=pb.Certificate(
        claims=[*stem, invitation.seal("gpool claim", claim(keys, role, name))]))


def register(client, **fields):
    return client.ask(registration=pb.Registration(
        inventory=pb.Inventory(cpus=4, mem_mib=1024), condition=pb.Condition(), **fields))


def test_a_name_is_revoked_with_its_earlier_keys_and_its_tokens(grid):
    me = grid.start_broker()
    second = grid.add_user("second", "--operator")
    first_key, made = Keys.load(second.home).public, second.invite("user", "spare", "--operator")
    assert "add --operator" in me.refused("admin", "invite", "user", "second", "--replace")
    second.run("join", second.invite("user", "second", "--operator", "--replace"))
    tokens = [made, me.invite("user", "second", "--operator", "--replace"),
              me.invite("user", "leaked"), me.invite("user", "other"), me.invite("site", "c")]
    for words in ["second"], ["leaked"], ["token", tokens[3]], ["token", tokens[4]]:
        me.run("admin", "revoke", *words)
    for number, token in enumerate(tokens):
        assert "revoked" in User(grid, f"late{number}").refused("join", token), number
    kept = pb.KeptSitePolicy.FromString((me.home / "charter").read_bytes())
    assert first_key in [each.key for each in kept.revoked]
    stranger = grid.add_site("b", "bea")
    assert "not your site's" in stranger.refused("admin", "revoke", "token", me.invite("worker"))


def test_a_connection_that_was_opened_before_joins_nobody(grid):
    me = grid.start_broker()
    second = grid.add_user("second", "--operator")
    joins = [greet_with(maker.invite("user", "x", "--operator")) for maker in (second, me)]
    me.run("admin", "revoke", "second")
    assert "revoked" in joins[0](Keys(), "ROLE_OPERATOR", "x").refusal.text
    me.run("join", me.invite("site", "home", "--replace"))
    assert "has a new key" in joins[1](Keys(), "ROLE_OPERATOR", "x").refusal.text


def test_a_revoked_operator_cannot_change_or_freeze_the_site_policy(grid, lab):
    second, invitation, fresh = grid.add_user("second", "--operator", by=lab), Keys(), Keys()
    lab.run("admin", "revoke", "second")
    grid.worker.stop()

    def signed_policy(keys, claims, version):
        terms = pb.SitePolicy(broker_key=membership(lab.home).grid.broker_key, version=version,
                              follows=version - 1)
        return pb.SignedSitePolicy(site_policy=keys.seal("gpool charter", terms),
                                   signer=pb.Certificate(claims=claims))

    chain = [*membership(second.home).certificate.claims, Keys.load(second.home).seal(
        "gpool claim", claim(invitation, "ROLE_OPERATOR", "z", invitation=True, uses=1)),
        invitation.seal("gpool claim", claim(fresh, "ROLE_OPERATOR", "z"))]
    kept = pb.KeptSitePolicy.FromString((lab.home / "charter").read_bytes())
    newest = pb.SitePolicy.FromString(kept.newest.site_policy.body)
    register(Client.greeted(grid.worker.state),
             site_policy=signed_policy(fresh, chain, newest.version + 1))
    last = signed_policy(Keys.load(lab.home), membership(lab.home).certificate.claims, 2 ** 63 - 1)
    assert "no room for later" in Client.greeted(lab.home).ask(site_policy=last).refusal.text
    lab.run("admin", "lend", "home", "--gpus", 1)


def test_after_a_restore_a_node_charges_nobody_of_another_site_on_its_word(grid, lab):
    me, ann = grid.operator, grid.add_user("ann")
    me.run("admin", "backup", grid.folder / "backup")
    grid.worker.stop()
    grid.broker.stop()
    grid.broker.do("--restore", grid.folder / "backup")
    grid.broker.start()
    node = Client.greeted(grid.worker.state)
    ids = [pb.AttemptId(job_id=number, serial=1) for number in (50, 51)]
    terms = pb.Terms(account="ann", price=10 ** 6, gpu_equivalents=1)
    register(node, attempts=ids, live=[pb.AttemptReport(
        id=each, request_id=bytes(32), user_transport_key=Keys.load(user.home).transport_public,
        name="x", resources=pb.Resources(), max_attempts=1,
        record=pb.JobRecord(attempts=1, cpus=1, started_us=1, terms=terms))
        for each, user in zip(ids, (ann, lab))])
    for each in ids:
        node.ask(outcome=pb.Outcome(id=each, end_reason="END_REASON_EXITED", ran_us=10 ** 9))
    assert [job["state"] for job in me.json("queue", "--all")] == ["COMPLETED"] * 2
    assert [row["balance"] for row in ann.json("balance")] == ["0.000"]
    assert lab.json("balance")[0]["balance"].startswith("-")


def test_a_job_waits_for_a_new_worker_once_the_only_one_is_revoked(grid, me):
    me.run("admin", "revoke", "gpu1")
    submitted = me.run("submit", "--", "true")
    assert "no worker" in submitted.stderr and "0 cores" not in submitted.stderr
    grid.add_worker("gpu2")
    assert me.ended(int(submitted.stdout))["node"] == "gpu2"
