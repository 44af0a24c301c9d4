"""An object nested deeper than Python can read affects only itself."""

import pytest

from bench.rig.waiting import wait_for
from tests.people import ok, refused


@pytest.fixture(scope="module")
def group(kube, unique):
    name = f"{unique()}.example.com"
    kube.crd(name, "Pit")
    return name


@pytest.mark.parametrize("depth", [930, 975, 3000])
def test_a_deep_object_is_listed_fetched_and_deleted_but_never_written_back(kube, api, group, ns, depth):
    pit = '{"a":' * depth + '"]}\\""' + "}" * depth
    body = f'{{"apiVersion":"{group}/v1","kind":"Pit","metadata":{{"name":"deep"}},"spec":{{"pit":{pit},"z":"kept"}}}}'
    headers = {"Content-Type": "application/json"}
    assert kube.http.post(f"/apis/{group}/v1/namespaces/{ns}/pits", content=body, headers=headers).is_success
    url = f"/v1/{group}.pits/{ns}"
    wait_for(lambda: '"count":1' in api.get(f"{url}?filter=spec.z=kept").text, "the object")
    fetched = api.get(f"{url}/deep")
    assert ok(fetched)["spec"]["z"] == "kept"
    refused(api.put(f"{url}/deep", content=fetched.content, headers=headers), 422)
    assert api.delete(f"{url}/deep").status_code == 204
