"""The replicas' rounds are stepped on the fake cluster, and each claim about trust is checked by a TLS handshake."""

import base64
import json
import random
import ssl
import sys
import tempfile
import threading
from dataclasses import replace

import pytest

from kit import Client
from kit.kinds import CUSTOM_RESOURCE_DEFINITION as CRD
from kit.kinds import MUTATING_WEBHOOK_CONFIGURATION as MUTATING
from kit.kinds import SECRET
from kit.kinds import VALIDATING_WEBHOOK_CONFIGURATION as VALIDATING
from kit.manager import WebhookServer
from kit.manager.serving.shared_certificate.renewal import DAY, LIFETIME, OVERLAP, PROPAGATION, RENEW_BEFORE, Renewal
from kit.objects import timestamp
from kit.objects.crd.conversion import conversion_of, with_service
from kit.runtime import ConfigError, RunError
from kit.runtime.facade import core_of
from kit.testing import FakeClock, wait_for
from kit.testing.interceptor import Interceptor, refusal
from tests.support.admitting import DISK, operator
from tests.support.certificates import PATHS, bundles, count_authorities, handshake, webhook
from tests.support.pki import Authority
from tests.support.versions import site as sites

HOST = "shop-webhook.default.svc"
DUE = LIFETIME - RENEW_BEFORE + 1
SERVER = WebhookServer(cert_secret="cert", configuration_name="shop", address="127.0.0.1:0")


def configuration(kind, **service):
    service = {"name": "shop-webhook", "namespace": "default", "path": PATHS[kind]} | service
    return kind.new("shop", webhooks=[webhook("a", {"service": service})])


class Site:
    def __init__(self, cluster):
        self.cluster, self.user, self.clock = cluster, cluster.client("user"), cluster.clock
        self.replicas, self._writes = [], 0
        for kind in PATHS:
            self.user.create(configuration(kind))

    def client(self, around, clock=None):
        def count(call, request, send):
            self._writes += call.is_write and "dryRun" not in request.query
            return send(request)

        transport = Interceptor(self.cluster.client("replica").transport, count)
        return Client(Interceptor(transport, around), clock=clock or self.clock)

    def new_replica(self, around=lambda call, request, send: send(request), clock=None):
        return Renewal(
            self.client(around, clock), "cert", "shop", {(kind, "shop"): [path] for kind, path in PATHS.items()}
        )

    def start(self, **options):
        replica = self.new_replica(**options)
        replica.step()
        assert replica.is_complete
        self.replicas.append(replica)
        return replica

    def secret(self):
        return self.user.get(SECRET, "cert", namespace="default")

    def bundles(self):
        return [bundle for kind in PATHS for bundle in bundles(self.user.get(kind, "shop"))]

    def served(self):
        """The certificates that the replicas serve. It raises unless every caBundle trusts each of them."""
        return {handshake(each.context(), bundle, HOST) for each in self.replicas for bundle in self.bundles()}

    def rounds(self, *waits):
        for seconds in waits:
            self.clock.advance(seconds)
            for replica in self.replicas:
                replica.step()
                self.served()

    def writes(self):
        return self._writes


class Skewed(FakeClock):
    def __init__(self, right, skew):
        super().__init__()
        self.monotonic, self.time = right.monotonic, lambda: right.time() + skew


@pytest.fixture
def site(cluster, caplog):
    caplog.set_level("DEBUG")
    yield Site(cluster)
    text = "".join(each.getMessage() for each in caplog.get_records("call"))
    assert "PRIVATE KEY" not in text
    assert "LS0tLS1CRUdJTi" not in text  # how PEM begins in base64


def test_replicas_share_one_certificate_and_then_write_nothing(site):
    site.start()
    writes = site.writes()

    site.start()
    site.rounds(0, DAY, 200 * DAY)

    assert (len(site.served()), site.writes()) == (1, writes)
    assert sorted(site.secret()["data"]) == ["ca.crt", "ca.key", "tls.crt", "tls.key"]


def test_a_renewal_first_spreads_the_new_ca_then_serves_it_and_last_drops_the_old_one(site):
    first = site.start()
    site.start()
    old, old_bundle = site.served(), site.bundles()[0]

    site.rounds(DUE, PROPAGATION - 1)
    assert (site.served(), list(map(count_authorities, site.bundles())), first.step()) == (old, [2, 2], 1)

    site.rounds(1)
    assert (len(site.served() - old), len(site.served()), count_authorities(site.bundles()[0])) == (1, 1, 2)
    assert first.expires_at == pytest.approx(site.clock.time() + LIFETIME, abs=60)

    site.rounds(OVERLAP)
    assert list(map(count_authorities, site.bundles())) == [1, 1]
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(first.context(), old_bundle, HOST)


@pytest.mark.parametrize("seed", range(6))
def test_no_interleaving_of_replicas_leaves_a_served_certificate_untrusted(site, seed):
    """Before any request of one replica, another replica may do a whole round."""
    chance, busy = random.Random(seed), []

    def step_one():
        if idle := [each for each in site.replicas if each not in busy]:
            busy.append(chance.choice(idle))
            busy[-1].step()
            busy.pop()

    def around(call, request, send):
        if chance.random() < 0.15:
            step_one()
        response = send(request)
        site.served()
        return response

    for _ in range(3):
        replica = site.new_replica(around)
        while not replica.is_complete:
            replica.step()
        site.replicas.append(replica)
    old = site.served()
    if seed % 2:
        site.user.delete(site.secret())
    else:
        site.clock.advance(DUE)
    for _ in range(12):
        step_one()
        site.clock.advance(chance.choice([0, PROPAGATION]))
    site.rounds(0, PROPAGATION, PROPAGATION, OVERLAP)

    assert (len(site.served()), site.served() & old, count_authorities(site.bundles()[0])) == (1, set(), 1)


@pytest.mark.parametrize("position", range(1, 9))
def test_a_replica_that_starts_in_the_middle_of_anothers_start_agrees_with_it(site, position):
    calls = []

    def around(call, request, send):
        if call.resource:
            calls.append(call)
            if len(calls) == position:
                site.start()
        return send(request)

    site.start(around=around)

    assert (len(site.replicas), len(site.served()), count_authorities(site.bundles()[0])) == (2, 1, 1)


def test_a_slow_replica_does_not_overwrite_a_newer_bundle(site):
    fast, is_armed = site.start(), False

    def around(call, request, send):
        nonlocal is_armed
        if is_armed and call.verb == "patch":
            is_armed = False
            site.user.delete(site.secret())
            fast.step()
        return send(request)

    slow = site.start(around=around)
    site.user.update(configuration(VALIDATING) | {"metadata": site.user.get(VALIDATING, "shop").metadata})
    is_armed = True
    slow.step()

    assert (is_armed, site.bundles()) == (False, [site.secret()["data"]["ca.crt"]] * 2)


def test_a_bundle_that_cannot_be_written_holds_up_the_renewal_and_is_reported(site, caplog):
    is_refused = False

    def around(call, request, send):
        if is_refused and (call.verb, call.resource) == ("patch", "validatingwebhookconfigurations"):
            return refusal(403, "no such right")
        return send(request)

    site.start(around=around)
    old, is_refused = site.served(), True
    site.rounds(DUE, DAY, DAY)
    assert (site.served(), list(map(count_authorities, site.bundles()))) == (old, [1, 2])
    assert "cannot keep the webhook certificate in Secret default/cert current: no such right" in caplog.text

    is_refused = False
    site.rounds(0, PROPAGATION)
    assert site.served().isdisjoint(old)


DAMAGE = {
    "deleted": None,
    "emptied": dict.fromkeys(["ca.crt", "ca.key", "tls.crt", "tls.key"]),
    "not PEM": {"tls.key": "bm8="},
    "another key": {"tls.key": base64.b64encode(Authority().issue("x").key.encode()).decode()},
    "another CA": {"ca.crt": base64.b64encode(Authority().certificate.encode()).decode()},
}


@pytest.mark.parametrize("is_newcomer_first", [False, True], ids=["by a running replica", "by a new replica"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_lost_secret_is_replaced_without_a_moment_of_distrust(site, damage, is_newcomer_first):
    running = site.start()
    [old] = site.served()
    site.user.patch(site.secret(), {"data": damage}) if damage else site.user.delete(site.secret())
    if is_newcomer_first:
        site.start()

    site.rounds(0)
    assert handshake(running.context(), site.bundles()[0], HOST) == old
    site.rounds(PROPAGATION, OVERLAP)

    assert (len(site.served() - {old}), old in site.served(), count_authorities(site.bundles()[0])) == (1, False, 1)


@pytest.mark.parametrize("skew", [-2 * LIFETIME, -DAY, DAY, 2 * LIFETIME])
def test_replicas_whose_clocks_disagree_come_to_rest_with_a_valid_certificate(site, skew):
    site.start(clock=Skewed(site.clock, skew))
    site.start()
    site.rounds(0, PROPAGATION, PROPAGATION, OVERLAP, OVERLAP)
    writes = site.writes()
    site.rounds(OVERLAP, OVERLAP)

    assert (site.writes(), len(site.served())) == (writes, 1)
    assert site.replicas[0].expires_at > site.clock.time() + RENEW_BEFORE


def test_a_replica_whose_clock_is_behind_goes_by_the_api_servers_date(site):
    def with_dates(call, request, send):
        """The fake cluster's managedFields have no times."""
        response, dated = send(request), f'"time":"{timestamp(site.clock.time())}","manager":'
        return replace(response, body=response.body.replace(b'"manager":', dated.encode()))

    replica = site.start(around=with_dates, clock=Skewed(site.clock, -2 * LIFETIME))
    assert replica.expires_at == pytest.approx(site.clock.time() + LIFETIME, abs=60)

    site.rounds(DUE + 1, PROPAGATION)
    assert replica.expires_at == pytest.approx(site.clock.time() + LIFETIME, abs=60)


def converting(site, name, service, around=lambda call, request, send: send(request)):
    """A replica of the controller `name`, which serves the conversion of a CRD that calls `service`."""
    crd = sites().crd
    site.user.apply(with_service(crd, service, "default"))
    return Renewal(site.client(around), f"{name}-cert", name, {(CRD, crd.name): [conversion_of(crd).path]})


@pytest.mark.parametrize(("service", "winner"), [("sites-webhook", "sites"), ("custom", "dns")])
def test_two_controllers_do_not_fight_over_one_bundle(site, caplog, service, winner):
    replicas = {name: converting(site, name, service) for name in ("dns", "sites")}
    for _ in range(3):
        writes = site.writes()
        for replica in replicas.values():
            replica.step()
        site.clock.advance(OVERLAP)

    config = site.user.get(CRD, sites().crd.name)["spec"]["conversion"]["webhook"]["clientConfig"]
    assert handshake(replicas[winner].context(), config["caBundle"], f"{service}.default.svc")
    assert (site.writes(), [name for name, each in replicas.items() if each.can_start]) == (writes, [winner])
    assert f"{winner} keeps the caBundle of CustomResourceDefinition sites.versions.example.com" in caplog.text


def test_one_controller_with_two_secrets_is_warned(site, caplog):
    site.start()

    Renewal(site.user, "other", "shop", {(VALIDATING, "shop"): ["/validate"]}).step()

    assert "replacing the caBundle of ValidatingWebhookConfiguration shop, which came from shop/cert" in caplog.text


@pytest.mark.parametrize(("status", "can_start"), [(500, True), (403, False)], ids=["a webhook", "RBAC"])
def test_a_crds_bundle_holds_up_the_start_unless_its_write_may_need_a_webhook(site, status, can_start):
    def around(call, request, send):
        return (
            refusal(status) if (call.verb, call.resource) == ("patch", "customresourcedefinitions") else send(request)
        )

    (replica := converting(site, "shop", "shop-webhook", around)).step()

    assert (replica.is_complete, replica.can_start) == (False, can_start)


def test_the_certificate_gains_the_hosts_that_are_called_and_other_servers_are_left_alone(site, caplog):
    replica = site.start()
    calls = [
        {"url": "https://[0:0::1]:9443/validate"},
        {"url": "https://Laptop.example/validate"},
        {"url": "https://elsewhere.example/check"},
        {"service": {"name": "shop-webhook", "namespace": "other", "path": "/validate"}},
    ]
    site.user.patch(VALIDATING.new("shop"), {"webhooks": [webhook(f"w{n}", each) for n, each in enumerate(calls)]})
    site.user.patch(MUTATING.new("shop"), {"webhooks": configuration(MUTATING, namespace="other")["webhooks"]})
    replica.step()
    writes = site.writes()
    replica.step()

    ours, also_ours, *others = site.bundles()
    assert (also_ours, others, site.writes()) == (ours, ["", "", ""], writes)
    assert len({handshake(replica.context(), ours, host) for host in ("::1", "laptop.example", HOST)}) == 1
    assert caplog.text.count("shop does not call /mutate at a URL, or at a Service in the namespace default") == 1


def test_a_url_with_an_impossible_host_is_reported_and_the_certificate_stays(site, caplog):
    replica = site.start()
    site.user.patch(VALIDATING.new("shop"), {"webhooks": [webhook("a", {"url": "https://a..example/validate"})]})

    replica.step()

    assert "shop has a clientConfig whose URL no certificate can be made for" in caplog.text
    assert handshake(replica.context(), site.bundles()[1], HOST)


def test_a_configuration_that_comes_later_gets_its_bundle(site, caplog):
    for kind in PATHS:
        site.user.delete(kind.new("shop"))
    site.start()
    assert (
        "ValidatingWebhookConfiguration shop does not exist, so the API server does not call /validate" in caplog.text
    )

    for kind in PATHS:
        site.user.create(configuration(kind))
    site.rounds(0)

    assert len(site.served()) == 1


def test_it_takes_over_from_cert_manager_only_when_told_to_and_keeps_its_ca_for_a_while(site):
    theirs, annotation = base64.b64encode(Authority().certificate.encode()).decode(), "cert-manager.io/inject-ca-from"
    injected = configuration(VALIDATING)
    injected["webhooks"][0]["clientConfig"]["caBundle"] = theirs
    site.user.patch(injected, injected | {"metadata": {"annotations": {annotation: "default/x"}}})
    replica = site.new_replica()
    replica.step()
    assert (site.writes(), f"remove its annotation {annotation}" in str(replica.problems[0])) == (0, True)

    site.user.patch(injected, {"metadata": {"annotations": None}})
    site.start()
    assert base64.b64decode(site.bundles()[0]).startswith(base64.b64decode(theirs))
    site.rounds(OVERLAP)
    assert count_authorities(site.bundles()[0]) == 1


def test_a_refusal_that_quotes_the_keys_is_logged_without_them(site, caplog):
    def around(call, request, send):
        is_keys = call.resource == "secrets" and b"tls.key" in (request.body or b"")
        return (
            refusal(403, f"the policy refuses {json.loads(request.body)['data']['tls.key']}")
            if is_keys
            else send(request)
        )

    site.new_replica(around).step()

    assert "the policy refuses [redacted]" in caplog.text


def test_an_empty_secret_that_was_made_in_advance_is_used(site):
    site.user.create(
        SECRET.new("cert", namespace="default", type="kubernetes.io/tls", data={"tls.crt": "", "tls.key": ""})
    )

    site.start()

    assert len(site.served()) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files in memory")
def test_it_needs_no_writable_folder(site, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    site.start()
    assert len(site.served()) == 1

    monkeypatch.delattr("os.memfd_create")
    (replica := site.new_replica()).step()
    assert "cannot load the certificate and its key: No such file" in str(replica.problems[0])
    (tmp_path / "absent").mkdir()
    replica.step()
    assert (replica.is_complete, list((tmp_path / "absent").iterdir())) == (True, [])


@pytest.fixture
def rig(new_rig, site):
    rig = new_rig(webhook_server=SERVER, elect=True)
    rig.manager.add_webhook("/validate", lambda request: None)
    return rig


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"data": {"password": "c2VjcmV0"}}, "was not made by this controller"),
        ({"metadata": {"annotations": {"controller-kit/certificate-for": "bank"}}}, "holds the certificate of bank"),
    ],
)
def test_a_manager_does_not_start_on_somebody_elses_secret(rig, site, fields, cause):
    theirs = site.user.create(SECRET.new("cert", namespace="default", **fields))

    with pytest.raises(RunError, match=f"Secret default/cert {cause}, so it is left alone"):
        rig.manager.run()

    assert (site.secret(), site.bundles()) == (theirs, ["", ""])


def test_a_manager_is_not_ready_without_its_certificate_and_can_be_stopped_meanwhile(rig, site, caplog):
    site.user.patch(VALIDATING.new("shop"), {"metadata": {"annotations": {"cert-manager.io/inject-ca-from": "a/b"}}})
    rig.start()
    wait_for(lambda: "cert-manager writes the caBundle" in caplog.text)

    assert (rig.get("/healthz")[0], "[-]webhook-certificate" in rig.get("/readyz")[1]) == (200, True)
    rig.manager.stop()
    assert rig.running.result(30) is None


def test_a_manager_without_cryptography_names_the_extra(rig, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography", None)

    with pytest.raises(ConfigError, match=r"controller-kit\[webhooks\]"):
        rig.manager.run()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "either cert_path or cert_secret"),
        ({"cert_path": "a", "cert_secret": "b", "configuration_name": "c"}, "either cert_path or cert_secret"),
        ({"cert_secret": "b"}, "go together"),
        ({"cert_secret": "ns/b", "configuration_name": "c"}, "cert_secret 'ns/b' must be"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        WebhookServer(**settings)


def test_a_manager_without_a_server_says_that_an_operators_webhooks_are_not_served(new_rig, caplog):
    rig = new_rig()
    rig.manager.add(operator(rig.manager.informers))
    rig.start()

    wait_for(lambda: "no webhook server, so it does not serve /mutate-disk.admission.example.com and" in caplog.text)


@pytest.mark.parametrize(("status", "readiness"), [(500, 200), (403, 500)], ids=["conversion", "RBAC"])
def test_a_replica_becomes_ready_without_a_cache_only_if_that_may_need_its_conversion(
    new_rig, cluster, status, readiness
):
    cluster.install((kind := sites()).crd)
    cluster.client().create(with_service(kind.crd, "shop-webhook", "default"))
    rig, has_failed = new_rig(webhook_server=SERVER, elect=True), threading.Event()

    def around(call, request, send):
        if call.resource != "sites":
            return send(request)
        has_failed.set()
        return refusal(status)

    core_of(rig.client).sender.transport = Interceptor(rig.client.transport, around)
    rig.manager.add_conversion(kind.crd)
    informer = core_of(rig.manager.informers.informer(kind))
    rig.start()
    wait_for(has_failed.is_set if status == 500 else lambda: informer.reflectors[0].last_error)
    assert rig.get("/readyz")[0] == 500

    rig.clock.ahead = 5
    assert rig.get("/readyz")[0] == readiness


def test_a_replica_becomes_ready_while_its_crds_bundle_waits_for_a_webhook(new_rig, cluster):
    """The Service leads only to ready Pods, so the write could otherwise never pass the replica's own webhook."""
    cluster.client().create(with_service(crd := sites().crd, "shop-webhook", "default"))
    rig = new_rig(webhook_server=SERVER, elect=True)

    def around(call, request, send):
        return refusal(500) if (call.verb, call.name) == ("patch", crd.name) else send(request)

    rig.client.transport = Interceptor(rig.client.transport, around)  # the certificate's client is built from it
    rig.manager.add_conversion(crd)
    rig.start()

    wait_for(lambda: rig.get("/readyz")[0] == 200)
    assert "caBundle" not in json.dumps(cluster.client().get(CRD, crd.name))


def test_a_crd_without_conversion_functions_is_refused(rig):
    with pytest.raises(ValueError, match=r"disks\.admission\.example\.com has no conversion functions"):
        rig.manager.add_conversion(DISK.crd)
