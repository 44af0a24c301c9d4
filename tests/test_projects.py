"""Roles, projects and what they become in Kubernetes. Nobody can grant what they do not hold."""

import base64
import json
from types import SimpleNamespace

import pytest

from bench.rig.objects import named
from bench.rig.waiting import wait_for
from tests.people import PASSWORD, add_namespace, answers, bind, make_person, make_project, ok, refused
from tests.rights import allowed

MERGE = {"Content-Type": "application/merge-patch+json"}
PROJECT = "field.cattle.io/projectId"
QUOTA = "field.cattle.io/resourceQuota"


@pytest.fixture(scope="module")
def team(drover, api, unique):
    """A project with one namespace, an owner, a member and a reader, beside a project of nobody's."""
    team = SimpleNamespace(id=make_project(api, unique()), other=make_project(api, unique()), ns=unique("ns"))
    team.foreign_ns = add_namespace(api, team.other, unique("ns"))["id"]
    add_namespace(api, team.id, team.ns)
    for name, role in ("owner", "project-owner"), ("member", "project-member"), ("reader", "read-only"):
        who = make_person(drover, api, unique(name), "user")
        ok(bind(api, who, role, team.id))
        allowed(who.http, "list", "pod", team.ns)
        setattr(team, name, who)
    # A role becomes several bindings, which arrive one by one.
    for who in team.owner, team.member:
        allowed(who.http, "create", "configmap", team.ns)
        allowed(who.http, "create", "namespace")
    allowed(team.owner.http, "list", "rbac.authorization.k8s.io.rolebinding", team.ns)
    # A new admission policy takes a moment to come into force.
    wait_for(
        lambda: move(team.member, team.ns, team.other, dry=True).status_code == 422, "the namespace guard"
    )
    return team


def patch_namespace(who, name, metadata, subresource="", dry=False):
    url = f"/api/v1/namespaces/{name}{subresource}{'?dryRun=All' if dry else ''}"
    return who.http.patch(url, json={"metadata": metadata}, headers=MERGE)


def move(who, name, project, **options):
    return patch_namespace(who, name, {"annotations": {PROJECT: project}}, **options)


def ids(client, path):
    return {each["id"] for each in ok(client.get(path))["data"]}


def test_each_cluster_has_a_default_and_a_system_project(api):
    projects = {each["name"]: each for each in ok(api.get("/v3/projects?clusterId=local"))["data"]}
    for title, namespace in ("Default", "default"), ("System", "kube-system"):
        assert ok(api.get(f"/v3/cluster/local/namespaces/{namespace}"))["projectId"] == projects[title]["id"]
    refused(api.delete(projects["System"]["links"]["self"]), 405)


def test_a_member_sees_their_project_and_nothing_else(team):
    http = team.member.http
    assert ids(http, "/v3/projects") == {team.id}
    assert ids(http, "/v1/management.cattle.io.projects") == {team.id.replace(":", "/")}
    assert ids(http, "/v3/clusters") == {"local"}
    assert ids(http, "/v3/users") == {team.member.id}
    assert team.ns in ids(http, "/v1/namespaces") and team.foreign_ns not in ids(http, "/v1/namespaces")
    assert {each["projectId"] for each in ok(http.get("/v3/projectroletemplatebindings"))["data"]} == {
        team.id
    }
    refused(http.get(f"/v3/projects/{team.other}"), 404)
    assert http.get(f"/api/v1/namespaces/{team.foreign_ns}/pods").status_code == 403
    for kind in "tokens", "users", "globalrolebindings", "projectroletemplatebindings":
        assert http.get(f"/apis/management.cattle.io/v3/{kind}").status_code == 403


def test_someone_with_no_role_sees_no_cluster_and_no_project(person):
    http = person().http
    assert ids(http, "/v1/management.cattle.io.projects") == ids(http, "/v3/clusters") == set()
    refused(http.post("/v3/projects", json={"name": "mine", "clusterId": "local"}), 403)
    refused(http.post("/v3/clusters", json={"name": "mine", "kubeconfig": "x"}), 403)


def test_roles_differ_in_kubernetes(team, unique):
    url = f"/api/v1/namespaces/{team.ns}"
    for who, writes, binds in (team.owner, 201, 200), (team.member, 201, 403), (team.reader, 403, 403):
        assert (
            who.http.post(f"{url}/configmaps", json=named("v1", "ConfigMap", unique())).status_code == writes
        )
        bindings = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{team.ns}/rolebindings"
        assert who.http.get(bindings).status_code == binds
    assert team.reader.http.get(f"{url}/secrets").status_code == 403


def test_rights_follow_bindings_and_namespaces(api, team, person, unique):
    who, name = person(), unique("ns")
    binding = ok(bind(team.owner.http, who, "read-only", team.id))
    answers(who.http, f"/api/v1/namespaces/{team.ns}/pods")
    add_namespace(team.member.http, team.id, name)
    answers(who.http, f"/api/v1/namespaces/{name}/pods")
    ok(api.post(f"/v3/cluster/local/namespaces/{name}?action=move", json={"projectId": team.other}))
    answers(who.http, f"/api/v1/namespaces/{name}/pods", 403)
    ok(team.owner.http.delete(binding["links"]["remove"]))
    answers(who.http, f"/api/v1/namespaces/{team.ns}/pods", 403)
    assert ids(who.http, "/v3/projects") == set()


def test_nobody_binds_more_than_they_hold(api, team, person):
    manager = person("user")
    for role in "read-only", "projectroletemplatebindings-manage":
        ok(bind(api, manager, role, team.id))
    ok(bind(manager.http, team.reader, "workloads-view", team.id))
    for role in "project-owner", "project-member", "secrets-view", "edit":
        assert "do not hold" in refused(bind(manager.http, manager, role, team.id), 403)["message"]
    refused(bind(team.member.http, team.member, "read-only", team.id), 403)
    refused(bind(team.owner.http, team.owner, "project-owner", team.other), 403)
    refused(bind(team.owner.http, team.owner, "cluster-owner", "local"), 403)
    refused(bind(team.owner.http, team.owner, "cluster-owner", team.id), 422)
    [owners] = ok(manager.http.get(f"/v3/projectroletemplatebindings?userId={team.owner.id}"))["data"]
    refused(manager.http.delete(owners["links"]["self"]), 403)


def test_v1_has_the_same_guards(team):
    url, backing = "/v1/management.cattle.io.projectroletemplatebindings", team.id.replace(":", "-")
    elsewhere = {"metadata": {"namespace": backing}, "projectName": team.other, "userName": team.owner.id}
    refused(team.owner.http.post(url, json=elsewhere | {"roleTemplateName": "project-owner"}), 403)
    [binding] = ok(
        team.owner.http.get(f"{url}?filter=userName={team.reader.id}&filter=roleTemplateName=read-only")
    )["data"]
    refused(team.owner.http.put(binding["links"]["update"], json=binding | {"projectName": team.other}), 422)
    refused(
        team.owner.http.patch(binding["links"]["patch"], json={"roleTemplateName": "admin"}, headers=MERGE),
        422,
    )
    system = elsewhere | {
        "projectName": team.id,
        "userName": "",
        "groupPrincipalName": "system:authenticated",
    }
    refused(team.owner.http.post(url, json=system | {"roleTemplateName": "read-only"}), 422)


def test_a_user_manager_cannot_reach_more_privileged_users(api, team, person, unique):
    manager, plain = person("users-manage"), person("user")
    [admin] = ok(api.get("/v3/users?me=true"))["data"]
    for target in admin["id"], team.owner.id:
        url = f"/v3/users/{target}"
        refused(manager.http.put(url, json={"enabled": False}), 403)
        refused(manager.http.delete(url), 403)
        refused(manager.http.post(f"{url}?action=setpassword", json={"newPassword": PASSWORD * 2}), 403)
    for role in "admin", "roles-manage":
        refused(
            manager.http.post("/v3/globalrolebindings", json={"globalRoleId": role, "userId": manager.id}),
            403,
        )
    ok(manager.http.post(f"/v3/users/{plain.id}?action=setpassword", json={"newPassword": PASSWORD * 2}))
    assert plain.http.get("/v1").status_code == 401
    refused(manager.http.delete(f"/v3/users/{manager.id}"), 422, "InvalidAction")
    refused(manager.http.post("/v3/users", json={"username": plain.username}), 422, "NotUnique")

    chosen = {
        "metadata": {"name": "kubernetes-admin"},
        "username": unique(),
        "groupPrincipalIds": ["oidc_group://x"],
    }
    made = ok(manager.http.post("/v1/management.cattle.io.users", json=chosen | {"password": PASSWORD}))
    assert made["id"].startswith("u-") and not made["groupPrincipalIds"] and "password" not in made
    refused(manager.http.put(made["links"]["update"], json=made | {"username": "admin"}), 422)


def test_roles_are_written_only_within_ones_own_rights(api, person, unique):
    manager = person("roles-manage")
    pods = [{"verbs": ["get"], "apiGroups": [""], "resources": ["pods"]}]
    refused(
        manager.http.post("/v3/roletemplates", json={"name": "x", "context": "project", "rules": pods}), 403
    )
    refused(
        manager.http.post(
            "/v3/roletemplates", json={"name": "x", "context": "project", "roleTemplateIds": ["admin"]}
        ),
        403,
    )
    refused(
        manager.http.post("/v3/globalroles", json={"name": "x", "inheritedClusterRoles": ["cluster-owner"]}),
        403,
    )
    refused(manager.http.post("/v3/globalroles", json={"name": "x", "newUserDefault": True}), 403)
    settings = [{"verbs": ["get"], "apiGroups": ["management.cattle.io"], "resources": ["settings"]}]
    own = ok(manager.http.post("/v3/globalroles", json={"name": unique(), "rules": settings}))
    refused(manager.http.put(own["links"]["update"], json={"rules": pods}), 403)
    refused(api.put("/v3/globalroles/user", json={"rules": pods}), 403)
    refused(api.delete("/v3/globalroles/user"), 403)


def test_owning_every_other_cluster_is_not_enough_to_write_a_template(api, person, unique):
    role = ok(
        api.post("/v3/globalroles", json={"name": unique(), "inheritedClusterRoles": ["cluster-owner"]})
    )
    manager = person("roles-manage", role["id"])
    template = ok(api.post("/v3/roletemplates", json={"name": unique(), "context": "cluster"}))
    secrets = {"rules": [{"verbs": ["get"], "apiGroups": [""], "resources": ["secrets"]}]}
    refused(manager.http.put(template["links"]["update"], json=secrets), 403)
    ok(bind(api, manager, "cluster-owner", "local"))
    ok(manager.http.put(template["links"]["update"], json=secrets))


def test_an_edited_template_reaches_its_members(api, team, person, unique):
    def rules(resource):
        return [{"verbs": ["list"], "apiGroups": [""], "resources": [resource]}]

    who = person()
    template = ok(
        api.post("/v3/roletemplates", json={"name": unique(), "context": "project", "rules": rules("pods")})
    )
    ok(bind(api, who, template["id"], team.id))
    answers(who.http, f"/api/v1/namespaces/{team.ns}/pods")
    ok(api.put(template["links"]["update"], json={"rules": rules("services"), "locked": True}))
    answers(who.http, f"/api/v1/namespaces/{team.ns}/pods", 403)
    answers(who.http, f"/api/v1/namespaces/{team.ns}/services")
    refused(bind(api, team.reader, template["id"], team.id), 422, "InvalidState")
    ok(api.delete(template["links"]["remove"]))
    answers(who.http, f"/api/v1/namespaces/{team.ns}/services", 403)


def test_the_raw_api_is_no_way_round_projects(team, unique):
    for who in team.member, team.owner:
        assert move(who, team.ns, team.other).status_code == 422
        for metadata in (
            {"labels": {PROJECT: team.other.partition(":")[2]}},
            {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}},
        ):
            assert patch_namespace(who, team.ns, metadata).status_code == 422
    assert (
        patch_namespace(team.member, team.ns, {"annotations": {QUOTA: '{"limit":{"pods":"9"}}'}}).status_code
        == 422
    )
    assert patch_namespace(team.member, team.ns, {"labels": {"colour": "red"}}).status_code == 200
    for name, project in (unique("ns"), team.other), ("c-abcde", team.id), ("local-p-abcde", ""):
        namespace = named("v1", "Namespace", name)
        namespace["metadata"]["annotations"] = {PROJECT: project}
        assert team.member.http.post("/api/v1/namespaces", json=namespace).status_code == 422


def test_leaving_a_project_is_no_way_round_pod_security(api, kube, team, unique):
    name = add_namespace(api, team.id, unique("ns"))["id"]
    rule = {"verbs": ["patch"], "apiGroups": [""], "resources": ["namespaces"]}
    kube.grant(team.owner.id, [rule], name)
    wait_for(lambda: move(team.owner, name, None).is_success, "the move")
    security = {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}}
    assert patch_namespace(team.owner, name, security).status_code == 422


def test_the_guard_covers_subresources_and_spares_other_namespaces(kube, team, ns, user, as_user):
    rule = {"verbs": ["patch"], "apiGroups": [""], "resources": ["namespaces", "namespaces/status"]}
    who = SimpleNamespace(http=as_user)
    with kube.grant(user, [rule]):
        security = {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}
        wait_for(lambda: patch_namespace(who, ns, security).is_success, "the grant")
        assert move(who, ns, team.id, subresource="/status").status_code == 422
        assert move(who, team.ns, None, subresource="/status").status_code == 422


def test_drovers_own_namespaces_are_in_no_project(kube, team):
    kube.patch(named("v1", "Namespace", team.id.replace(":", "-")), {"metadata": {"labels": {"a": "b"}}})
    reply = kube.http.patch(
        "/api/v1/namespaces/drover-system",
        json={"metadata": {"annotations": {PROJECT: team.id}}},
        headers=MERGE,
    )
    assert reply.status_code == 422 and "reserved" in reply.text


def test_a_cluster_member_owns_the_projects_that_they_create(api, person, unique):
    who, name = person("user"), unique("ns")
    ok(bind(api, who, "cluster-member", "local"))
    answers(who.http, "/api/v1/nodes")
    project = make_project(who.http, unique())
    assert "POST" in ok(who.http.get("/v1/schemas/namespace"))["collectionMethods"]
    # The API server's own copy of RBAC may be a moment behind Drover's.
    allowed(who.http, "create", "namespace")
    assert add_namespace(who.http, project, name)["projectId"] == project
    assert ids(who.http, "/v3/projects") == {project}
    answers(who.http, f"/api/v1/namespaces/{name}/secrets")


def test_a_quota_is_shared_out_and_never_exceeded(api, kube, person, unique):
    quotas = {
        "resourceQuota": {"limit": {"pods": "10"}},
        "namespaceDefaultResourceQuota": {"limit": {"pods": "4"}},
    }
    body = {"name": unique(), "clusterId": "local"}
    refused(
        api.post("/v3/projects", json=body | {"resourceQuota": quotas["resourceQuota"]}),
        422,
        "MissingRequired",
    )
    project = make_project(api, unique(), **quotas, containerDefaultResourceLimit={"limitsCpu": "500m"})
    first, second, third = (unique("ns") for _ in range(3))
    add_namespace(api, project, first)
    add_namespace(api, project, second, resourceQuota={"limit": {"pods": "5"}})
    refused(
        api.post("/v3/cluster/local/namespaces", json={"name": third, "projectId": project}),
        422,
        "MaxLimitExceeded",
    )

    def hard(namespace):
        return wait_for(lambda: kube.list("v1", "ResourceQuota", namespace), "a quota")[0]["spec"]["hard"]

    assert (hard(first), hard(second)) == ({"pods": "4"}, {"pods": "5"})
    [limits] = wait_for(lambda: kube.list("v1", "LimitRange", first), "the default limits")
    assert limits["spec"]["limits"][0]["default"] == {"cpu": "500m"}
    greedy = named("v1", "Namespace", "z" + third)
    greedy["metadata"]["annotations"] = {PROJECT: project, QUOTA: json.dumps({"limit": {"pods": "99"}})}
    kube.create(greedy)
    assert hard("z" + third) == {"pods": "0"}
    url = f"/v3/projects/{project}"
    wait_for(lambda: ok(api.get(url))["resourceQuota"].get("usedLimit") == {"pods": "9"}, "usedLimit")
    refused(api.put(url, json={"resourceQuota": {"limit": {"pods": "8"}}}), 422, "MaxLimitExceeded")
    owner = person()
    ok(bind(api, owner, "project-owner", project))
    refused(owner.http.put(url, json={"resourceQuota": {"limit": {"pods": "100"}}}), 403)
    refused(owner.http.delete(url), 403)
    allowed(owner.http, "patch", "namespace", first)
    assert move(owner, first, None).status_code == 422
    inverted = {"containerDefaultResourceLimit": {"requestsCpu": "2", "limitsCpu": "1"}}
    refused(owner.http.put(url, json=inverted), 422, "MaxLimitExceeded")
    assert ok(owner.http.put(url, json={"description": "ours"}))["description"] == "ours"


def pods(count):
    return {"limit": {"pods": str(count)}}


def test_no_change_of_quotas_costs_a_namespace_its_share(api, kube, unique):
    project = make_project(api, unique())
    url, stem = f"/v3/projects/{project}", unique("ns")
    first, second, _ = (add_namespace(api, project, stem + last)["links"]["self"] for last in "abc")

    def quotas(total, default):
        return api.put(
            url, json={"resourceQuota": pods(total), "namespaceDefaultResourceQuota": pods(default)}
        )

    assert f"pods of namespace {stem}c" in refused(quotas(10, 5), 422, "MaxLimitExceeded")["message"]
    ok(quotas(15, 5))
    assert refused(quotas(15, 6), 422, "MaxLimitExceeded")["fieldName"] == "namespaceDefaultResourceQuota"
    ok(quotas(6, 2))
    refused(api.put(first, json={"resourceQuota": pods(3)}), 422, "MaxLimitExceeded")
    manifest = {"yaml": json.dumps(named("v1", "ConfigMap", "a", stem + "d")), "projectId": project}
    refused(api.post("/v3/clusters/local?action=importYaml", json=manifest), 400, "MaxLimitExceeded")
    assert not kube.exists(named("v1", "Namespace", stem + "d"))

    kube.create(
        named("v1", "Namespace", stem + "e")
        | {"metadata": {"name": stem + "e", "annotations": {PROJECT: project}}}
    )
    wait_for(lambda: stem + "e" in ids(api, "/v3/cluster/local/namespaces"), "the one that does not fit")
    late = f"/v3/cluster/local/namespaces/{stem}e"
    for each in first, late:
        assert ok(api.put(each, json={"description": "ours"}))["description"] == "ours"
    refused(api.put(late, json={"resourceQuota": pods(1)}), 422, "MaxLimitExceeded")
    ok(api.put(second, json={"resourceQuota": pods(1)}))
    assert ok(api.put(late, json={"resourceQuota": pods(1)}))["resourceQuota"] == pods(1)


@pytest.mark.parametrize(
    ("role", "plural", "fields"),
    [
        ("configmaps-view", "configmaps", {}),
        ("secrets-manage", "namespacedsecrets", {}),
        ("workloads-manage", "workloads", {"scale": 0, "containers": [{"name": "main", "image": "image"}]}),
    ],
)
def test_a_narrow_role_reaches_its_types_in_the_project(api, team, person, unique, role, plural, fields):
    who, url = person(), f"/v3/project/{team.id}/{plural}"
    made = ok(api.post(url, json={"name": unique(), "namespaceId": team.ns, **fields}))
    ok(bind(api, who, role, team.id))
    wait_for(lambda: made["id"] in ids(who.http, url), "the role")
    answers(who.http, f"/api/v1/namespaces/{team.ns}")
    assert who.http.get(f"/api/v1/namespaces/{team.foreign_ns}").status_code == 403
    assert ok(who.http.get(f"/v3/cluster/local/namespaces/{team.ns}"))["projectId"] == team.id
    created = who.http.post(url, json={"name": unique(), "namespaceId": team.ns, **fields})
    assert created.status_code == (201 if role.endswith("manage") else 403)


def test_a_quota_annotation_too_deep_to_read_counts_as_none(api, kube, unique):
    quota = {"limit": {"pods": "2"}}
    project = make_project(api, unique(), resourceQuota=quota, namespaceDefaultResourceQuota=quota)
    name, notes = unique("ns"), {PROJECT: project, QUOTA: '{"x":' + "[" * 50_000}
    body = {"name": name, "projectId": project, "annotations": notes}
    refused(api.post("/v3/cluster/local/namespaces", json=body), 422)
    kube.create(named("v1", "Namespace", name) | {"metadata": {"name": name, "annotations": notes}})
    answers(api, f"/api/v1/namespaces/{name}/resourcequotas/drover-project")
    wait_for(lambda: name in ids(api, "/v3/cluster/local/namespaces"), "the namespace to be listed")


def test_project_secrets_are_copied_and_deleting_a_project_deletes_no_data(api, kube, person, unique):
    project, name, taken = make_project(api, unique()), unique("ns"), unique("ns")
    add_namespace(api, project, name)
    add_namespace(api, project, taken)
    member, reader = person(), person()
    ok(bind(api, member, "project-member", project))
    ok(bind(api, reader, "read-only", project))
    theirs = kube.create(named("v1", "Secret", "shared", taken) | {"stringData": {"key": "theirs"}})
    url = f"/v1/management.cattle.io.projectsecret/{project.replace(':', '-')}"
    ok(member.http.post(url, json={"metadata": {"name": "shared"}, "stringData": {"key": "ours"}}))
    assert reader.http.get(url).status_code == 404
    copy = named("v1", "Secret", "shared", name)
    wait_for(lambda: kube.exists(copy), "the copy")
    assert base64.b64decode(kube.get(copy)["data"]["key"]) == b"ours"
    assert kube.get(theirs)["data"] == theirs["data"]
    ok(
        member.http.post(
            url, json={"metadata": {"name": "clone", "labels": kube.get(copy)["metadata"]["labels"]}}
        )
    )
    wait_for(lambda: kube.exists(named("v1", "Secret", "clone", name)), "the copy of a copy's clone")

    ok(api.delete(f"/v3/projects/{project}"))
    answers(member.http, f"/api/v1/namespaces/{name}/secrets", 403)
    wait_for(lambda: not kube.list("rbac.authorization.k8s.io/v1", "RoleBinding", name), "the bindings to go")
    namespace = kube.get(named("v1", "Namespace", name))
    assert namespace["status"]["phase"] == "Active" and PROJECT not in namespace["metadata"].get(
        "annotations", {}
    )
    assert kube.exists(copy)


def test_a_project_secret_replaces_no_secret_of_someone_elses(api, kube, unique):
    project, name = make_project(api, unique()), unique("ns")
    add_namespace(api, project, name)

    def share(secret):
        ok(api.post(f"/v3/project/{project}/secrets", json={"name": secret, "data": {"key": "b3Vycw=="}}))

    def labels_of_copy(secret):
        share(secret)
        answers(api, f"/api/v1/namespaces/{name}/secrets/{secret}")
        return kube.get(named("v1", "Secret", secret, name))["metadata"]["labels"]

    theirs = []
    for secret, labels in ("drover-token", {}), ("cloned", labels_of_copy("first")):
        obj = named("v1", "Secret", secret, name) | {"stringData": {"key": "theirs"}}
        obj["metadata"]["labels"] = labels
        theirs.append(kube.create(obj))
        share(secret)
    labels_of_copy("last")
    assert [kube.get(each)["data"] for each in theirs] == [each["data"] for each in theirs]


def test_a_service_user_has_only_tokens(drover, api, team, unique):
    robot = ok(api.post("/v3/users", json={"username": unique("robot"), "serviceUser": True}))
    refused(api.post(f"/v3/users/{robot['id']}?action=setpassword", json={"newPassword": PASSWORD}), 404)
    refused(team.owner.http.post("/v3/tokens", json={"userId": robot["id"]}), 403)
    refused(api.post("/v3/tokens", json={"userId": team.owner.id}), 403)
    token = ok(api.post("/v3/tokens", json={"userId": robot["id"]}))
    ok(bind(team.owner.http, SimpleNamespace(id=robot["id"]), "read-only", team.id))
    client = drover.anonymous({"Authorization": f"Bearer {token['token']}"})
    answers(client, f"/api/v1/namespaces/{team.ns}/pods")
    assert token["id"] in ids(api, f"/v3/tokens?userId={robot['id']}")
    ok(api.delete(token["links"]["remove"]))
    assert client.get("/v1").status_code == 401


def test_principals_are_found_by_name_and_bound_by_id(team, person):
    who, http = person(), team.owner.http
    [own] = ok(http.get("/v3/principals"))["data"]
    assert (own["id"], own["me"], own["provider"]) == (f"local://{team.owner.id}", True, "local")
    [found] = ok(http.post("/v3/principals?action=search", json={"name": who.username}))["data"]
    assert ok(http.get(found["links"]["self"]))["loginName"] == who.username
    body = {"userPrincipalId": found["id"], "roleTemplateId": "read-only", "projectId": team.id}
    assert ok(http.post("/v3/projectroletemplatebindings", json=body))["userId"] == who.id
    assert ok(who.http.post("/v3/principals?action=search", json={"name": team.owner.username}))["data"] == []


def test_roles_that_nobody_may_be_bound_to_reach_nobody_another_way(api, unique):
    def template(**fields):
        return ok(
            api.post("/v3/roletemplates", json={"name": unique(), "projectCreatorDefault": True, **fields})
        )

    locked, misplaced = template(context="project", locked=True), template(context="cluster")
    project = make_project(api, unique())
    bindings = ok(api.get("/v3/projectroletemplatebindings", params={"projectId": project}))["data"]
    assert [each["roleTemplateId"] for each in bindings] == ["project-owner"]
    refused(
        api.post("/v3/globalroles", json={"name": unique(), "inheritedClusterRoles": [locked["id"]]}), 422
    )

    ok(api.put(locked["links"]["self"], json={"roleTemplateIds": [misplaced["id"]]}))
    refused(api.put(misplaced["links"]["self"], json={"roleTemplateIds": [locked["id"]]}), 422)
    refused(api.delete(misplaced["links"]["self"]), 409, "Conflict")
    for url in misplaced["links"]["self"], "/v3/globalroles/user", "/v3/settings/cacerts":
        assert "remove" not in ok(api.get(url))["links"]
    for each in locked, misplaced:
        ok(api.delete(each["links"]["self"]))


def test_projects_and_members_are_also_below_what_they_belong_to(api, team, person, unique):
    made = ok(api.post("/v3/clusters/local/projects", json={"name": unique()}))
    assert made["clusterId"] == "local" and "resourceQuota" not in made
    assert made["id"] in ids(api, "/v3/clusters/local/projects")
    url = f"/v3/projects/{made['id']}/projectroletemplatebindings"
    ok(api.post(url, json={"userId": person().id, "roleTemplateId": "read-only"}))
    assert [each["projectId"] for each in ok(api.get(url))["data"]] == [made["id"]] * 2
    assert ids(team.owner.http, url) == set()


def test_a_quota_on_a_resource_that_has_no_field_is_refused(api, unique):
    quota = {"limit": {"pods": "1", "extended": {"requests.example.com/gpu": "1"}}}
    body = {"name": unique(), "resourceQuota": quota, "namespaceDefaultResourceQuota": quota}
    assert refused(api.post("/v3/clusters/local/projects", json=body), 422)["fieldName"] == "extended"


def test_a_role_without_a_context_is_only_for_inheriting(api, team, unique):
    template = ok(api.post("/v3/roletemplates", json={"name": unique()}))
    refused(bind(api, team.reader, template["id"], team.id), 422, "InvalidBodyContent")
