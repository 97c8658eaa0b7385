"""What the members and the broker hold of a site's sealing key."""

from nacl.public import PrivateKey, SealedBox

from peer import Client, pb
from records import records


def secrets_in(folder):
    """The public halves of the versions whose secrets are in a member's keyring, oldest first."""
    path = folder / "keyring"
    keyring = pb.Keyring.FromString(path.read_bytes() if path.exists() else b"")
    return [each.sealing_key for each in keyring.site_secrets]


def newest_statement(user):
    return Client.greeted(user.home).ask(read_keys=pb.KeyQuery()).keys.own.sealing_key


def newest_key(user):
    return pb.SealingKey.FromString(newest_statement(user).sealing_key.body).key


def sealed_to(user, job):
    """The sealing key of each site to which the job is sealed."""
    [shown] = Client.greeted(user.home).ask(show=pb.JobRef(id=job)).jobs.jobs
    request = pb.JobRequest.FromString(shown.signed_job.request.body)
    return {each.site: each.sealing_key for each in request.recipients}


def granted_to(broker, keys):
    """The versions whose secrets the holder of these keys can get from the broker's store."""
    principal = records(broker, b"principals", pb.Principal).get(keys.transport_public)
    if not principal or not principal.key_grant.box:
        return []
    opened = SealedBox(PrivateKey(keys.transport_secret)).decrypt(principal.key_grant.box)
    return [each.sealing_key for each in pb.Keyring.FromString(opened).site_secrets]
