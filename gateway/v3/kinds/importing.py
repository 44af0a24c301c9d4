"""A cluster's `importYaml` action."""

from gateway.clusters.importer import import_yaml
from gateway.documents import DocumentError, dump_yaml, load_yaml
from gateway.errors import ApiError, invalid_body
from gateway.kube.resources import object_id
from gateway.kube.tables import single_item
from gateway.offload import offload
from gateway.shapes import Object, dig, entries, mapping, text
from gateway.v3.context import PROJECT_KEY, Context, visible_rows
from gateway.v3.kinds.namespaces import assign, project_in_cluster
from gateway.v3.types import Action, Item


async def _import(context: Context, cluster: Item, input: Object) -> Object:
    viewer, source = await context.enter(cluster.id), input["yaml"]
    default, forced = input.get("defaultNamespace") or "", input.get("namespace") or ""
    try:
        if project_id := input.get("projectId"):
            await project_in_cluster(context, cluster.id, project_id)
            known = {row.name for row in await visible_rows(viewer, "namespace")}
            source, new = await offload(
                len(source) * 40, _with_namespaces, source, project_id, known, default, forced
            )
            await context.management.projects.admit_namespaces(cluster.id, new)
        results = await import_yaml(viewer.live, viewer.identity, source, default, forced)
    except ApiError as error:
        if error.status == 401 or error.status >= 500:
            raise
        raise ApiError(400, error.code, error.message, error.field) from error
    lines = []
    for resource, reply in results:
        metadata = single_item(reply.body)[0].object["metadata"]
        outcome = "created" if reply.status == 201 else "configured"
        lines.append(
            f"{resource.kind} {object_id(metadata.get('namespace', ''), metadata['name'])} {outcome}"
        )
        context.call.warn(*reply.warnings)
    return {"message": "\n".join(lines)}


def _with_namespaces(
    source: str, project_id: str, known: set[str], default: str, forced: str
) -> tuple[str, list[Object]]:
    """The YAML with each namespace that it makes or needs, unless `known`, made in a project; and those."""
    try:
        documents = load_yaml(source)
    except DocumentError as error:
        raise invalid_body(str(error), "yaml") from error
    objects = [each for top in entries(documents) for each in entries(top.get("items")) or [top]]
    made = {
        text(dig(each, "metadata", "name")): each
        for each in objects
        if (each.get("apiVersion"), each.get("kind")) == ("v1", "Namespace") and mapping(each.get("metadata"))
    }
    needed = {forced or text(dig(each, "metadata", "namespace")) or default for each in objects}
    for name in sorted(needed - known - made.keys() - {""}):
        made[name] = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        documents.append(made[name])
    new = [namespace for name, namespace in made.items() if name not in known]
    for namespace in new:
        if not dig(namespace, "metadata", "annotations", PROJECT_KEY):
            assign(namespace, project_id)
    return b"---\n".join(map(dump_yaml, documents)).decode(), new


IMPORT_YAML = Action(_import, "importClusterYamlInput", "importYamlOutput")
