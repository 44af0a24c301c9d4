"""What only the Rancher Dashboard asks of the API. tests/dashboard has the Dashboard itself."""

from importlib.metadata import version

from bench.rig import objects
from bench.rig.kube import rule
from bench.rig.waiting import wait_for
from tests.people import answers, bind, make_project, ok

CLUSTERS = "management.cattle.io.cluster"


def test_the_version_names_the_rancher_release_that_clients_may_assume(api):
    named = f"2.15.0-drover-v{version('drover')}"
    assert ok(api.get("/rancherversion"))["Version"] == named
    assert ok(api.get("/v3/settings/server-version"))["value"] == named


def test_a_cluster_has_a_list_of_relationships(api):
    assert ok(api.get(f"/v1/{CLUSTERS}s/local"))["metadata"]["relationships"] == []


def test_the_count_of_clusters_is_of_those_that_the_caller_sees(api, person):
    def count(client):
        return ok(client.get("/v1/counts/count"))["counts"][CLUSTERS]["summary"].get("count", 0)

    assert count(api) == ok(api.get(f"/v1/{CLUSTERS}s"))["count"]
    user = person("user")
    assert count(user.http) == 0
    ok(bind(api, user, "cluster-member", "local"))
    wait_for(lambda: count(user.http) == 1, "the member to count their cluster")


def test_secrets_are_filtered_by_fields_of_their_project_for_those_who_see_it(api, kube, person, unique):
    name = unique("Team")
    backing = make_project(api, name).replace(":", "-")
    answers(api, f"/v1/namespaces/{backing}")
    kube.create(objects.named("v1", "Secret", "shared", backing))
    answers(api, f"/v1/secrets/{backing}/shared")

    def found(client, filter):
        return [each["id"] for each in ok(client.get(f"/v1/secrets/{backing}?filter={filter}"))["data"]]

    wait_for(lambda: found(api, "spec.clusterName=local") == [f"{backing}/shared"], "the secret")
    assert found(api, f"spec.displayName~{name.upper()},metadata.name=other")
    assert not found(api, "spec.clusterName!=local")
    assert not found(api, "spec.clusterName=other")

    outsider = person("user")
    with kube.grant(outsider.id, [rule("list", "secrets")], backing):
        wait_for(lambda: outsider.http.get("/v1/secrets").is_success, "the right to list")
        assert found(outsider.http, "metadata.name=shared")
        assert not found(outsider.http, f"spec.displayName={name}")
