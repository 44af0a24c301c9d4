"""What workloads, Services, ingresses, secrets and nodes do beyond being mapped."""

import base64
import json
import time
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bench.rig import objects
from bench.rig.kube import rule
from bench.rig.waiting import wait_for
from gateway.times import format_time
from tests.people import answers, bind, ok, refused
from tests.rights import allowed
from tests.sockets import cached
from tests.v3_rig import CLUSTER, act, container
from tests.v3_rig import project as project


@pytest.fixture
def node(api, kube, unique):
    """A node, as /v3 shows it."""
    built = objects.node(unique("node"))
    built["status"]["addresses"] = [{"type": "InternalIP", "address": "192.0.2.7"}]
    name = kube.create(built)["metadata"]["name"]
    yield wait_for(lambda: ok(api.get("/v3/nodes", params={"name": name, "ipAddress_ne": ""}))["data"], name)[
        0
    ]
    kube.delete(built)


def workload(project, name, **fields):
    return project.create("workloads", name=name, **{"scale": 0, "containers": [container()], **fields})


def services_of(kube, project, made):
    return {
        each["metadata"]["name"]: each["spec"]
        for each in kube.list("v1", "Service", project.ns)
        if [owner["uid"] for owner in each["metadata"].get("ownerReferences", ())] == [made["uuid"]]
    }


@pytest.mark.parametrize(
    "kind",
    ["deployment", "daemonSet", "statefulSet", "job", "cronJob", "replicaSet", "replicationController"],
)
def test_a_config_key_picks_the_kind_of_workload(api, project, unique, kind):
    name, config = unique(), {"schedule": "0 0 1 1 *"} if kind == "cronJob" else {}
    made = workload(project, name, **{f"{kind}Config": config})
    assert (made["id"], made["type"]) == (f"{kind.lower()}:{project.ns}:{name}", kind)
    assert made["baseType"] == "workload" and "/workloads/" in made["links"]["self"]
    assert made["restartPolicy"] == ("OnFailure" if "ob" in kind else "Always")
    assert ("redeploy" in made["actions"]) == ("ob" not in kind)
    assert ok(api.get(project.url(f"{kind}s/{made['id']}")))["uuid"] == made["uuid"]
    assert [each["id"] for each in project.list("workloads", name=name)] == [made["id"]]
    ok(api.delete(made["links"]["remove"]))
    assert project.list("workloads", name=name) == []


def test_flat_fields_land_where_kubernetes_keeps_them(kube, project, unique, node):
    main = container(entrypoint=["sh"], command=["-c"], uid=7, capAdd=["NET_ADMIN"])
    main |= {"livenessProbe": {"tcp": True, "port": 80}, "preStop": {"command": ["true"]}}
    wanted = {
        "nodeId": node["id"],
        "requireAll": ["disk = ssd", "!spot"],
        "requireAny": ["zone in (a, b)", "cores > 4 && gpu"],
        "preferred": ["rack != r1", "fast"],
    }
    made = workload(
        project,
        unique(),
        containers=[container(name="first", initContainer=True), main],
        scheduling={"node": wanted},
        volumes=[
            {"name": "data", "persistentVolumeClaim": {"persistentVolumeClaimId": f"{project.ns}:data"}}
        ],
    )
    assert made["scheduling"]["node"] == wanted
    assert [(each["name"], each["initContainer"]) for each in made["containers"]] == [
        ("main", False),
        ("first", True),
    ]
    spec = kube.get(project.named("apps/v1", "Deployment", made["name"]))["spec"]["template"]["spec"]
    (stored,) = spec["containers"]
    assert (stored["command"], stored["args"]) == (["sh"], ["-c"])
    assert stored["securityContext"] == {"runAsUser": 7, "capabilities": {"add": ["NET_ADMIN"]}}
    assert stored["livenessProbe"]["tcpSocket"] == {"port": 80}
    assert stored["lifecycle"] == {"preStop": {"exec": {"command": ["true"]}}}
    assert (spec["nodeName"], spec["nodeSelector"]) == (node["nodeName"], {"disk": "ssd"})
    assert spec["volumes"][0]["persistentVolumeClaim"] == {"claimName": "data"}
    terms = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    assert terms[0]["matchExpressions"] == [
        {"key": "spot", "operator": "DoesNotExist"},
        {"key": "zone", "operator": "In", "values": ["a", "b"]},
    ]
    bad = project.api.put(made["links"]["self"], json={"scheduling": {"node": {"preferred": ["a ~ b"]}}})
    assert refused(bad, 422, "InvalidFormat")["fieldName"] == "preferred"


def test_ports_make_services_and_public_endpoints(kube, project, unique, node):
    made = workload(project, name := unique())
    assert services_of(kube, project, made)[name]["clusterIP"] == "None"

    ports = [{"containerPort": 80, "sourcePort": 8080}, {"containerPort": 443, "kind": "NodePort"}]
    changed = project.update(made, containers=[container(ports=ports)])
    assert [port["name"] for port in changed["containers"][0]["ports"]] == ["80tcp80802", "443tcp01"]
    services = services_of(kube, project, made)
    assert services[name]["clusterIP"] != "None" and services[name]["ports"][0]["port"] == 8080
    node_port = services[f"{name}-nodeport"]["ports"][0]["nodePort"]
    (endpoint,) = project.list("workloads", name=name)[0]["publicEndpoints"]
    assert (endpoint["port"], endpoint["allNodes"]) == (node_port, True)
    assert endpoint["serviceId"] == f"{project.ns}:{name}-nodeport"
    assert project.list("services", name=name)[0]["workloadId"] == made["id"]

    project.update(made, containers=[container(ports=[*ports, {"containerPort": 53, "kind": "NodePort"}])])
    assert services_of(kube, project, made)[f"{name}-nodeport"]["ports"][0]["nodePort"] == node_port
    assert "publicEndpoints" not in project.update(made, containers=[container()])
    assert services_of(kube, project, made).keys() == {name}


@pytest.mark.parametrize(
    "containers",
    [
        [{"name": "sidecar", "image": "image"}, {"name": "main"}],
        [{"name": "main", "ports": [{"containerPort": 80, "name": "renamed"}]}],
        [{"name": "main", "ports": None}],
    ],
    ids=["a sidecar in front", "a renamed port", "no ports"],
)
def test_an_edit_of_something_else_leaves_the_services_whatever_kubectl_did(
    drover, kube, project, unique, containers
):
    ports = [{"containerPort": 80, "kind": "LoadBalancer"}, {"containerPort": 81}]
    made = workload(project, name := unique(), containers=[container(ports=ports)])
    path = kube.path(project.named("apps/v1", "Deployment", name))
    change = {"spec": {"template": {"spec": {"containers": containers}}}}
    ok(kube.http.patch(path, json=change, headers={"Content-Type": "application/strategic-merge-patch+json"}))
    cached(drover, kube.patch(project.named("v1", "Service", name), {"spec": {"type": "NodePort"}}))
    services = services_of(kube, project, made)

    shown = project.update(made, workloadLabels={"edit": "first"})["containers"]
    project.update(made, containers=[each | {"image": "nginx:2"} for each in shown])
    project.update(made, workloadLabels={"edit": "last"})
    assert services_of(kube, project, made) == services
    if len(containers) > 1:
        assert [port["kind"] for port in shown[1]["ports"]] == ["LoadBalancer", "ClusterIP"]


@pytest.mark.parametrize("query", ["", "?_replace=true"])
def test_a_repeated_put_does_not_go_back_to_the_annotations_that_were_read(api, kube, project, unique, query):
    ports = [{"containerPort": 80, "sourcePort": 8080}]
    made = workload(project, name := unique(), containers=[container(ports=ports)])
    secret = project.create("namespacedsecrets", name=name, description="old")
    secret["description"], made["containers"][0]["ports"][0]["sourcePort"] = "new", 9090
    for _ in range(3):
        assert ok(api.put(secret["links"]["self"] + query, json=secret))["description"] == "new"
        ok(api.put(made["links"]["self"] + query, json=made))
        assert services_of(kube, project, made)[name]["ports"][0]["port"] == 9090


def test_a_service_that_could_not_be_deleted_is_at_the_next_put(api, kube, project, person, unique):
    who, ports = person(), [{"containerPort": 80, "kind": "LoadBalancer"}]
    made = workload(project, name := unique(), containers=[container(ports=ports)])
    for role in "workloads-manage", "services-view":
        ok(bind(api, who, role, project.id))
    allowed(who.http, "patch", "apps.deployment", project.ns)
    allowed(who.http, "list", "service", project.ns)
    refusal = refused(who.http.put(made["links"]["self"], json={"containers": [container()]}), 403)
    assert "was not deleted" in refusal["message"]
    project.update(made, containers=[container()])
    assert services_of(kube, project, made).keys() == {name}
    assert "cattle.io/unfinished" not in project.reload(made)["workloadAnnotations"]


def test_a_workload_takes_over_the_service_that_its_namesake_left(api, kube, project, unique):
    served = [container(ports=[{"containerPort": 80, "kind": "LoadBalancer", "dnsName": (name := unique())}])]
    for _ in range(8):
        made = workload(project, name, containers=served)
        assert {name: spec["type"] for name, spec in services_of(kube, project, made).items()} == {
            name: "LoadBalancer"
        }
        ok(api.delete(made["links"]["self"]))


def test_only_a_renamed_container_keeps_what_v3_does_not_show(kube, project, unique):
    made = workload(project, unique())
    stored, hidden = (
        project.named("apps/v1", "Deployment", made["name"]),
        {"seLinuxOptions": {"type": "spc_t"}},
    )
    kube.patch(stored, {"spec": {"template": {"spec": {"containers": [container(securityContext=hidden)]}}}})
    for given, kept in (container(name="renamed"), hidden), (container(name="other", image="other"), None):
        project.update(made, containers=[given])
        assert kube.get(stored)["spec"]["template"]["spec"]["containers"][0].get("securityContext") == kept


def test_each_redeploy_is_a_change(api, project, unique):
    made = workload(project, unique())
    stamps = {ok(act(api, made, "redeploy"))["annotations"]["cattle.io/timestamp"] for _ in range(3)}
    assert len(stamps) == 3
    stamp = {"cattle.io/timestamp": "by hand"}
    assert project.update(made, annotations=stamp)["annotations"] == stamp


@pytest.mark.parametrize(("kind", "count"), [("deployment", "readyReplicas"), ("job", "succeeded")])
def test_zero_and_false_are_shown(project, unique, kind, count):
    made = workload(project, unique(), **{f"{kind}Config": {}})
    [main] = made["containers"]
    assert (made[f"{kind}Status"][count], made["hostNetwork"], main["tty"], main["ports"]) == (
        0,
        False,
        False,
        [],
    )


def test_values_from_forms_and_files_are_converted(project, unique):
    given = container(
        image="nginx:1\n",
        env=[{"name": "PORT", "value": 8080}],
        volumeMounts=[{"name": "data", "mountPath": "/data", "readOnly": "true"}],
        environment={},
    )
    made = workload(
        project, (name := unique()) + "\n", containers=[given], volumes=[{"name": "data", "emptyDir": {}}]
    )
    [main] = made["containers"]
    assert (made["name"], main["image"], main["env"][0]["value"]) == (name, "nginx:1", "8080")
    assert main["volumeMounts"][0]["readOnly"] is True


def test_a_port_from_elsewhere_has_a_kind_and_can_gain_a_host_port(kube, project, unique):
    made = workload(project, name := unique())
    plain = {"containers": [container(ports=[{"containerPort": 80}])]}
    kube.patch(project.named("apps/v1", "Deployment", name), {"spec": {"template": {"spec": plain}}})
    containers = project.reload(made)["containers"]
    assert containers[0]["ports"][0]["kind"] == "ClusterIP"
    containers[0]["ports"][0]["hostPort"] = 8080
    assert project.update(made, containers=containers)["containers"][0]["ports"][0]["hostPort"] == 8080


def test_the_yaml_link_takes_an_edit(api, project, unique):
    made = project.create("configmaps", name=unique(), data={"key": "old"})
    url, headers = made["links"]["yaml"], {"Content-Type": "application/yaml"}
    edited = api.get(url).text.replace("key: old", "key: new")
    assert "key: new" in api.put(url, content=edited, headers=headers).text
    assert project.reload(made)["data"] == {"key": "new"}
    assert api.put(url, content=edited, headers=headers).status_code == 409


def test_a_secrets_kind_picks_its_type(project, unique):
    made = project.create("namespacedsecrets", name=unique(), kind="basicAuth", stringData={"username": "me"})
    assert (made["type"], made["username"]) == ("namespacedBasicAuth", "me")


def test_ports_that_make_no_service_say_so(api, project, unique):
    job = project.post("jobs", name=unique(), containers=[container(ports=[{"containerPort": 80}])])
    assert job.status_code == 201 and "is no job" in job.headers["warning"]


@pytest.mark.parametrize("field", ["hostPort", "sourcePort"])
def test_a_host_port_is_edited_through_either_of_its_fields(project, unique, field):
    ports = [{"containerPort": 80, "kind": "HostPort", "sourcePort": 8080}]
    made = workload(project, unique(), containers=[container(ports=ports)])
    made["containers"][0]["ports"][0][field] = 9090
    [port] = project.update(made, containers=made["containers"])["containers"][0]["ports"]
    assert (port["hostPort"], port["sourcePort"]) == (9090, 9090)


def test_a_service_that_cannot_be_written_is_reported_with_what_was_done(api, kube, project, person, unique):
    who, name = person("user"), unique()
    ok(bind(api, who, "read-only", project.id))
    kube.grant(who.id, [rule("create", "deployments", "apps")], project.ns)
    allowed(who.http, "list", "pod", project.ns)
    allowed(who.http, "create", "apps.deployment", project.ns)
    plain = project.post("workloads", who.http, name=unique(), scale=0, containers=[container()])
    assert plain.status_code == 201 and "was not written" in plain.headers["warning"]
    served = [container(ports=[{"containerPort": 80}])]
    message = refused(project.post("workloads", who.http, name=name, scale=0, containers=served), 403)[
        "message"
    ]
    assert message.startswith(f"Deployment {name} was written; service {name} was not written")

    own = project.create("services", name=unique(), ports=[{"port": 9}])
    refused(project.post("workloads", name=own["name"], scale=0, containers=served), 422, "NotUnique")
    assert project.reload(own)["ports"] == own["ports"]


def test_a_deployment_pauses_redeploys_and_rolls_back(api, project, unique):
    made = workload(project, unique(), scale=1)
    assert made["state"] == "updating"
    (pod,) = wait_for(lambda: project.list("pods", workloadId=made["id"]), "its pod")
    assert pod["id"] not in [each["id"] for each in project.list("pods", workloadId="")]
    (first,) = wait_for(lambda: ok(api.get(made["links"]["revisions"]))["data"], "its revision")
    assert first["id"] not in [each["id"] for each in project.list("workloads")]

    refused(act(api, made, "resume"), 422, "InvalidAction")
    paused = ok(act(api, made, "pause"))
    assert paused["state"] == "paused" and {"pause", "resume"} <= paused["actions"].keys()
    refused(act(api, made, "pause"), 422, "InvalidAction")
    ok(act(api, made, "resume"))
    assert "cattle.io/timestamp" in ok(act(api, made, "redeploy"))["annotations"]
    project.update(made, scale=0, containers=[container(image="nginx:2")])

    refused(act(api, made, "rollback", replicaSetId=f"replicaset:{project.ns}:x"), 422, "InvalidReference")
    back = ok(act(api, made, "rollback", replicaSetId=first["id"]))
    assert (back["containers"], back["labels"]) == (made["containers"], made["labels"])
    wait_for(lambda: project.reload(made)["state"] == "active", "it to settle")
    recreating = project.update(back, deploymentConfig=back["deploymentConfig"] | {"strategy": "Recreate"})
    assert "maxSurge" not in recreating["deploymentConfig"]


def test_a_pod_shows_its_containers_state_and_host_ports(kube, project, unique, node):
    built = objects.pod(project.ns, unique(), state="CrashLoopBackOff", node=node["nodeName"])
    built["spec"]["containers"][0]["ports"][0]["hostPort"] = 8081
    built["status"]["hostIP"] = "192.0.2.7"
    kube.create(built)
    (pod,) = wait_for(
        lambda: [p for p in project.list("pods", nodeId=node["id"]) if "podIp" in p["status"]], "it"
    )
    (main,) = pod["containers"]
    assert (main["state"], pod["workloadId"], main["ports"][0]["kind"]) == ("waiting", None, "HostPort")
    assert main["restartCount"] > 0 and "CrashLoopBackOff" in main["transitioningMessage"]
    assert [(each["addresses"], each["port"]) for each in pod["publicEndpoints"]] == [(["192.0.2.7"], 8081)]


def test_dns_records_point_at_a_host_addresses_a_workload_or_another_record(kube, project, unique):
    def spec(record):
        return kube.get(project.named("v1", "Service", record["name"]))["spec"]

    host = project.create("dnsrecords", name=unique(), hostname="example.test")
    assert (spec(host)["type"], host["clusterIp"]) == ("ExternalName", None)
    alias = project.create("dnsrecords", name=unique(), targetDnsRecordIds=[host["id"]])
    assert alias["hostname"] == f"{host['name']}.{project.ns}.svc.cluster.local"

    target = workload(project, unique())
    project.update(host, hostname=None, targetWorkloadIds=[target["id"]])
    assert (spec(host)["clusterIP"], spec(host)["selector"]) == ("None", target["selector"]["matchLabels"])

    fixed = project.create("dnsrecords", name=unique(), ipAddresses=["192.0.2.1"])
    slice = project.named("discovery.k8s.io/v1", "EndpointSlice", f"{fixed['name']}-ipv4")
    assert kube.get(slice)["endpoints"][0]["addresses"] == ["192.0.2.1"]
    project.update(fixed, ipAddresses=[])
    assert not kube.exists(slice)
    assert project.create("services", name=unique())["clusterIp"]
    assert spec(project.create("services", name=unique(), clusterIp=None))["clusterIP"] == "None"


@pytest.mark.parametrize("plural", ["dnsrecords", "services"])
def test_replacing_a_record_with_what_made_it_changes_nothing(api, kube, project, unique, plural):
    host = project.create("dnsrecords", name=unique(), hostname="example.test")
    for target in (
        {"targetWorkloadIds": [workload(project, unique())["id"]]},
        {"targetDnsRecordIds": [host["id"]]},
        {"hostname": "example.test"},
    ):
        made = project.create(plural, name=unique(), **target)
        service = project.named("v1", "Service", made["name"])
        before = kube.get(service)["spec"]
        ok(api.put(made["links"]["self"], params={"_replace": "true"}, json=target))
        assert kube.get(service)["spec"] == before


def test_a_record_with_addresses_is_refused_whole_without_the_right_to_slices(
    api, kube, project, person, unique
):
    who, name = person(), unique()
    ok(bind(api, who, "services-manage", project.id))
    allowed(who.http, "create", "service", project.ns)
    refusal = refused(project.post("dnsrecords", who.http, name=name, ipAddresses=["192.0.2.1"]), 403)
    assert "endpointslices" in refusal["message"]
    assert not kube.exists(project.named("v1", "Service", name))


def test_an_ingress_reaches_a_workload_through_a_service_of_its_own(kube, project, unique):
    target = workload(project, unique())

    def rules(**backend):
        return [{"host": "a.test", "paths": [{"path": "/", "targetPort": 8080, **backend}]}]

    missing = project.post("ingresses", name="x", rules=rules(workloadIds=[target["id"] + "x"]))
    refused(missing, 422, "InvalidReference")
    foreign = project.post("ingresses", name="x", tls=[{"certificateId": "elsewhere:cert"}])
    refused(foreign, 422, "InvalidReference")
    tls = [{"hosts": ["*.test"], "certificateId": f"{project.ns}:cert"}]
    made = project.create("ingresses", name=unique(), rules=rules(workloadIds=[target["id"]]), tls=tls)
    assert made["rules"][0]["paths"][0]["workloadIds"] == [target["id"]] and made["tls"] == tls
    assert made["state"] == "initializing"
    ((name, service),) = services_of(kube, project, made).items()
    assert service["selector"] == target["selector"]["matchLabels"]
    stored = project.named("networking.k8s.io/v1", "Ingress", made["name"])
    stored = kube.patch(stored, {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}]}}}, "status")
    assert stored["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["name"] == name
    (endpoint,) = wait_for(lambda: project.reload(target).get("publicEndpoints"), "the address")
    assert (endpoint["hostname"], endpoint["protocol"], endpoint["ingressId"]) == (
        "a.test",
        "HTTPS",
        made["id"],
    )
    assert project.update(made, rules=rules(serviceId=f"{project.ns}:other"))["state"] == "active"
    assert services_of(kube, project, made) == {}


def test_a_docker_credential_hides_its_password_keeps_it_and_is_given_to_workloads(kube, project, unique):
    registries = {"registry.test": {"username": "me", "password": "hunter2"}}
    made = project.create("namespaceddockercredentials", name=unique(), registries=registries)
    assert made["registries"] == {"registry.test": {"username": "me"}}
    (listed,) = project.list("namespacedsecrets", name=made["name"], kind="dockerCredential")
    assert listed == made
    for given, logs_in_as in (
        ({"username": "you"}, "you:hunter2"),
        ({"username": "you", "auth": base64.b64encode(b"you:rotated").decode()}, "you:rotated"),
        ({"username": "you", "password": "again"}, "you:again"),
    ):
        project.update(made, registries={"registry.test": given})
        stored = kube.get(project.named("v1", "Secret", made["name"]))["data"][".dockerconfigjson"]
        login = json.loads(base64.b64decode(stored))["auths"]["registry.test"]
        assert (
            base64.b64decode(login["auth"]).decode() == "{username}:{password}".format(**login) == logs_in_as
        )
    renamed = project.api.put(made["links"]["self"], json={"registries": {"other.test": {"username": "you"}}})
    assert refused(renamed, 422, "MissingRequired")["fieldName"] == "password"
    pulling = workload(project, unique())
    assert "imagePullSecrets" not in pulling
    changed = project.update(pulling, containers=[container(image="registry.test/app:1")])
    assert changed["imagePullSecrets"] == [{"name": made["name"]}]
    refused(project.api.delete(project.url(f"namespacedbasicauths/{made['id']}")), 404)


def test_a_project_wide_credential_is_given_to_the_very_next_workload(project, unique):
    host, taken = f"{unique()}.test", project.create("namespacedsecrets", name=unique())
    registries = {host: {"username": "me", "password": "hunter2"}}
    project.create("dockercredentials", name=taken["name"], registries=registries)
    made = project.create("dockercredentials", name=unique(), registries=registries)
    pulling = workload(project, unique(), containers=[container(image=f"{host}/app")])
    assert pulling["imagePullSecrets"] == [{"name": made["name"]}]


def key_pair():
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=a.test")
    times = datetime(2020, 1, 1, tzinfo=UTC), datetime(2040, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *times)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("b.test")]), False)
    pem = serialization.Encoding.PEM
    return {
        "certs": builder.sign(key, hashes.SHA256()).public_bytes(pem).decode(),
        "key": key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode(),
    }


def test_a_project_wide_certificate_is_described_and_copied_to_each_namespace(api, kube, project, unique):
    pair = key_pair()
    mismatched = project.post("certificates", name="x", **pair | {"key": key_pair()["key"]})
    assert refused(mismatched, 422)["fieldName"] == "key"
    made = project.create("certificates", name=unique(), **pair)
    assert (made["namespaceId"], made["baseType"], made["cn"]) == (None, "secret", "a.test")
    assert (made["expiresAt"], made["subjectAlternativeNames"]) == ("2040-01-01T00:00:00Z", ["b.test"])
    assert "PRIVATE" not in api.get(project.url("secrets")).text and project.list("certificates") == [made]
    wait_for(lambda: kube.exists(project.named("v1", "Secret", made["name"])), "the copy")
    assert api.delete(made["links"]["remove"]).status_code == 204


def test_an_autoscaler_names_its_workload_and_flattens_metrics(kube, project, unique):
    metrics = [
        {"type": "Resource", "name": "cpu", "target": {"type": "Utilization", "utilization": 50}},
        {"type": "Pods", "name": "rps", "target": {"type": "AverageValue", "averageValue": "10"}},
    ]
    fields = {"workloadId": f"deployment:{project.ns}:absent", "maxReplicas": 3, "metrics": metrics}
    made = project.create("horizontalpodautoscalers", name=unique(), **fields)
    assert made.items() >= fields.items()
    stored = project.named("autoscaling/v2", "HorizontalPodAutoscaler", made["name"])
    assert kube.get(stored)["spec"]["metrics"][1]["pods"]["metric"] == {"name": "rps"}


def test_a_node_is_the_same_under_both_roots_and_can_be_cordoned(api, node):
    assert (node["clusterId"], node["worker"], node["ipAddress"]) == ("local", True, "192.0.2.7")
    assert node["info"]["cpu"] == {"count": 16} and node["actions"].keys() == {"cordon", "drain"}
    assert ok(api.get(f"{CLUSTER}/nodes/{node['id']}"))["uuid"] == node["uuid"]
    assert ok(act(api, node, "cordon"))["state"] == "cordoned"
    assert [each["id"] for each in ok(api.get("/v3/nodes?state=cordoned&clusterId=local"))["data"]] == [
        node["id"]
    ]
    refused(act(api, node, "cordon"), 404, "ActionNotAvailable")
    assert ok(act(api, node, "uncordon"))["unschedulable"] is False


def test_a_drain_honours_budgets_says_what_is_left_and_can_be_stopped(api, kube, project, node, ns):
    free, held = (
        kube.create(objects.pod(ns, app, app=app, node=node["nodeName"])) for app in ("free", "held")
    )
    budget = objects.named("policy/v1", "PodDisruptionBudget", "held", ns)
    kube.create(budget | {"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "held"}}}})
    wait_for(lambda: kube.get(budget)["status"].get("observedGeneration"), "the budget's status")

    assert "Nothing was done" in refused(act(api, node, "drain"), 422, "InvalidState")["message"]
    assert project.reload(node)["unschedulable"] is False
    options = {"force": True, "gracePeriod": 0}
    draining = ok(act(api, node, "drain", **options, timeout=1))
    assert draining["state"] == "draining" and not kube.exists(free)
    failed = wait_for(
        lambda: (now := project.reload(node))["transitioning"] == "error" and now, "the timeout"
    )
    assert failed["state"] == "cordoned" and kube.exists(held)
    assert f"Evicted: {ns}/free. Still there: {ns}/held (Cannot evict" in failed["transitioningMessage"]

    ok(act(api, node, "drain", **options))
    assert ok(act(api, node, "stopDrain"))["state"] == "cordoned"
    ok(act(api, node, "drain", **options))
    kube.delete(budget)
    wait_for(lambda: project.reload(node)["state"] == "drained", "the drain")
    assert not kube.exists(held)


def test_a_drained_node_that_gets_pods_again_is_only_cordoned(api, kube, project, node, ns):
    assert ok(act(api, node, "drain"))["state"] == "drained"
    pod = objects.pod(ns, "late", node=node["nodeName"])
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": format_time(time.time() + 2)}
    kube.create(pod | {"status": pod["status"] | {"conditions": [scheduled]}})
    wait_for(lambda: project.reload(node)["state"] == "cordoned", "the pod to be noticed")
    ok(act(api, node, "drain", force=True, gracePeriod=0))
    wait_for(lambda: project.reload(node)["state"] == "drained", "the second drain")


def test_a_drain_evicts_as_the_caller(kube, as_user, user, node, ns):
    pod = kube.create(objects.pod(ns, "stays", node=node["nodeName"]))
    with kube.grant(user, [rule("get list update patch", "nodes"), rule("list", "pods")]):
        answers(as_user, node["links"]["self"])
        message = refused(act(as_user, node, "drain", force=True), 403)["message"]
    assert "stays cordoned" in message and "Evicted: none" in message and kube.exists(pod)
