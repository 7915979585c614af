"""Which proxy is chosen. No connection is made."""

from pathlib import Path

import pytest

from controller.kube.credentials import Credentials
from controller.kube.errors import BadKubeconfig
from controller.kube.kubeconfig import Cluster, Target, User

PROXY = "http://proxy.example:3128"


@pytest.fixture
def chosen(monkeypatch):
    def choose(server, variables, proxy_url="", in_cluster=False):
        for name in ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.lower(), raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        cluster = Cluster(server=server, proxy_url=proxy_url)
        proxy = Credentials(Target(cluster, Path(), User(), "", Path(), "default", in_cluster)).proxy
        return proxy and str(proxy)

    return choose


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("api.k8s.example", "", True),
        ("api.k8s.example", "*", False),
        ("api.k8s.example", "other.example, K8S.example", False),
        ("api.k8s.example", "8s.example,,", True),
        ("api.k8s.example", "*.k8s.example", False),
        ("k8s.example", ".k8s.example", True),
        ("k8s.example:6443", "k8s.example:6443", False),
        ("k8s.example:6443", "k8s.example:443", True),
        ("192.0.2.7:6443", "192.0.2.0/24", False),
        ("192.0.2.7:6443", "192.0.2.7:6443", False),
        ("192.0.2.7:6443", "192.0.2.128/25,2.7", True),
        ("[2001:db8::1]:6443", "2001:db8::/32", False),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", False),
        ("localhost:6443", "", False),
        ("127.0.0.2:6443", "", False),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(chosen, server, no_proxy, proxied):
    assert chosen(server, {"HTTPS_PROXY": PROXY, "no_proxy": no_proxy}) == (PROXY if proxied else None)


def test_the_proxy_comes_from_the_kubeconfig_or_else_from_the_variable_of_the_scheme(chosen):
    server, own = "k8s.example", "http://own.example"
    assert chosen(server, {"https_proxy": "proxy.example:3128"}) == PROXY
    assert chosen(server, {"HTTP_PROXY": PROXY}) is None
    assert chosen(server, {"HTTPS_PROXY": PROXY, "NO_PROXY": "*"}, proxy_url=own) == own
    assert chosen(server, {"HTTPS_PROXY": PROXY}, in_cluster=True) is None
    with pytest.raises(BadKubeconfig, match="HTTPS_PROXY is not an http"):
        chosen(server, {"HTTPS_PROXY": "socks5://proxy.example"})
