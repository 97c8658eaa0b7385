"""A broker in the wrong hands cannot get a sealing key, or have jobs sealed to one of its own."""

from nacl.public import PrivateKey, SealedBox

from grid import User
from peer import Broker, Keys, membership, parse_token, pb
from records import records, rewrite
from sealing_keys import granted_to, newest_key, newest_statement, sealed_to

HELD = ["--hold", "--", "true"]


def claim(keys, role, name, **fields):
    return pb.Claim(role=role, name=name, key=keys.public, transport_key=keys.transport_public,
                    **fields)


def extend(claims, signer, last):
    return pb.Certificate(claims=[*claims, signer.seal("gpool claim", last)])


def tamper(grid, *changes):
    """Rewrites records of the broker's store. Each change is a table, a key and a message."""
    grid.broker.stop()
    for change in changes:
        rewrite(grid.broker, *change)
    grid.broker.start()


def plant(grid, claims, signer, role, name):
    """Puts a made-up member below `signer` into the broker's store, and returns its keys."""
    keys = Keys()
    last = claim(keys, role, name)
    tamper(grid, (b"principals", keys.transport_public, pb.Principal(
        id=99, claim=last, site="home", certificate=extend(claims, signer, last))))
    return keys


def show_as_newest(grid, site, statement):
    record = records(grid.broker, b"sites", pb.SiteRecord)[site + b"\0"]
    record.sealing_key = pb.SealingKey.FromString(statement.sealing_key.body).key
    tamper(grid, (b"sites", site + b"\0", record),
           (b"sealing_keys", site + b"\0", pb.SealingKeyRecord(newest=statement, revision=1)))


def statement_by(keys, certificate, user):
    """A later version of the user's site's key, with a key of the signer's own choice."""
    terms = pb.SealingKey.FromString(newest_statement(user).sealing_key.body)
    terms.version, terms.key = terms.version + 1, keys.transport_public
    return pb.SignedSealingKey(sealing_key=keys.seal("gpool sealing key", terms),
                               signer=certificate)


def test_a_revoked_workers_token_adds_no_holder_before_or_after(grid):
    me = grid.start_broker()
    token = me.invite("worker")
    worker = grid.add_worker("stolen", token=token)
    stem = membership(worker.state).certificate.claims[:-1]
    invitation = Keys(parse_token(token).invitation_seed)
    worker.stop()
    before = plant(grid, stem, invitation, "ROLE_WORKER", "before")
    assert "cannot get the key" in me.run("admin", "revoke", "stolen").stderr
    after = plant(grid, stem, invitation, "ROLE_WORKER", "after")
    me.run("admin", "seal")
    me.run("admin", "seal", "--new")
    assert [granted_to(grid.broker, keys) for keys in (before, after, invitation)] == [[]] * 3


def test_a_revoked_operator_can_neither_get_nor_sign_a_key(grid):
    me = grid.start_broker()
    ann, rogue = grid.add_user("ann"), grid.add_user("rogue", "--operator")
    invited, first = grid.add_user("bob", "--operator", by=rogue), newest_statement(me)
    me.run("admin", "revoke", "rogue")
    invited.run("admin", "seal", "--new")
    key, own = newest_key(me), membership(rogue.home).certificate
    assert sealed_to(ann, ann.submit(*HELD)) == {"home": key}

    invitation = Keys()
    stem = extend(own.claims, Keys.load(rogue.home),
                  claim(invitation, "ROLE_OPERATOR", "z", invitation=True, uses=1)).claims
    made_up = plant(grid, stem, invitation, "ROLE_OPERATOR", "z")
    assert "operator z" in me.run("admin", "seal").stderr
    assert granted_to(grid.broker, made_up) == []
    broker = Keys.load(grid.broker.state)
    for cause, statement in [
        ("revoked operator", statement_by(Keys.load(rogue.home), own, me)),
        ("through a revoked key", statement_by(
            made_up, extend(stem, invitation, claim(made_up, "ROLE_OPERATOR", "z")), me)),
        ("not signed by an operator", statement_by(broker, membership(me.home).certificate, me)),
    ]:
        show_as_newest(grid, b"home", statement)
        assert cause in ann.refused("submit", *HELD)
    show_as_newest(grid, b"home", first)
    assert sealed_to(ann, ann.submit(*HELD)) == {"home": key}


def test_another_sites_key_is_pinned_or_vouched_for(grid):
    me = grid.start_broker()
    bea = grid.add_site("b", "bea")
    grid.add_site("c", "cy")
    bea.run("admin", "trust", "home")
    first = newest_statement(bea)
    bea.run("admin", "seal", "--new")
    submits = [me.start("submit", "--site", "any", *HELD) for _ in range(3)]
    results = [each.communicate() for each in submits]
    assert sum("first use of site b" in said for _, said in results) == 1
    both = {"home": newest_key(me), "b": newest_key(bea)}
    assert sealed_to(me, int(results[0][0])) == both
    show_as_newest(grid, b"b", first)
    assert sealed_to(me, me.submit("--site", "b", *HELD)) == both

    impostor = User(grid, "bea", "new")
    impostor.run("join", "--name", "bea", me.invite("site", "b", "--replace"))
    impostor.run("admin", "trust", "home")
    assert "fingerprint of site b has changed" in me.refused("submit", "--site", "b", *HELD)
    left_out = me.run("submit", "--site", "any", *HELD)
    assert "will not run at site b" in left_out.stderr
    assert list(sealed_to(me, int(left_out.stdout))) == ["home"]
    me.run("admin", "trust", "b")
    assert sealed_to(me, me.submit("--site", "b", *HELD))["b"] == newest_key(impostor)


def test_the_operators_word_overrides_what_the_broker_showed_first(grid):
    me = grid.start_broker()
    ann, bea = grid.add_user("ann"), grid.add_site("b", "bea")
    ann.submit("--site", "b", *HELD)
    shown_first = records(grid.broker, b"sites", pb.SiteRecord)[b"b\0"]
    statement = newest_statement(bea)
    genuine = User(grid, "bea", "new")
    genuine.run("join", "--name", "bea", me.invite("site", "b", "--replace"))
    me.run("admin", "trust", "b")
    tamper(grid, (b"sites", b"b\0", shown_first),
           (b"sealing_keys", b"b\0", pb.SealingKeyRecord(newest=statement, revision=1)))
    assert "and your site trusts" in ann.refused("submit", "--site", "b", *HELD)


def test_a_worker_grants_a_local_login_only_the_keys_of_its_own_earlier_logins(grid, me):
    invited = grid.add_user("ann")
    invited.run("queue")
    me.run("admin", "invite", "local")
    [login] = [pb.LocalLogin.FromString(value[8:])
               for key, value in records(grid.broker, b"meta").items() if b"local" in key]

    def local(keys, name):
        invitation = Keys()
        stem = extend(login.certificate.claims, Keys(login.seed),
                      claim(invitation, "ROLE_USER", name, invitation=True, uses=1))
        return extend(stem.claims, invitation, claim(keys, "ROLE_USER", name))

    def proof_of(folder):
        principals = records(grid.broker, b"principals", pb.Principal)
        return principals[Keys.load(folder).transport_public].key_proof

    # The real client makes the proof for a local login that this test has put into the store.
    earlier, before = User(grid, "ann", "local"), Keys()
    earlier.home.mkdir()
    (earlier.home / "key").write_text(f"gpool-secret-key-1 {before.seed.hex()}\n")
    own = membership(invited.home)
    own.certificate.CopyFrom(local(before, "ann"))
    (earlier.home / "membership").write_bytes(own.SerializeToString())
    tamper(grid, (b"principals", before.transport_public, pb.Principal(
        id=99, claim=claim(before, "ROLE_USER", "ann"), site="home", certificate=own.certificate)))
    earlier.run("sites")
    ann, new = Keys.load(invited.home), Keys()
    offered = [pb.EarlierKey(certificate=certificate, proof=proof_of(folder))
               for certificate, folder in [(own.certificate, earlier.home),
                                           (membership(invited.home).certificate, invited.home),
                                           (local(ann, "ann"), invited.home)]]
    grid.broker.stop()
    broker = Broker(grid, grid.worker)
    broker.welcome_worker()

    def granted(user):
        broker.send(grant_pair_keys=pb.PairKeyRequest(user=user, earlier_keys=offered))
        box = broker.expect("grant_pair_keys").grant.box
        opened = box and SealedBox(PrivateKey(new.transport_secret)).decrypt(box)
        return [each.user_key for each in pb.Keyring.FromString(opened).pair_keys]

    assert granted(local(new, "ann")) == [before.public]
    assert granted(local(new, "mallory")) == []
    broker.socket.close()
