"""Knative: resolve a Destination to its URL, or call it through the API server's service proxy."""

from gateway import data
from gateway.extensions.interface import Action, ComputedType, Extension
from gateway.extensions.knative.destinations import resolve
from gateway.extensions.knative.invocation import invoke

_TYPE = "knative.destination"

EXTENSION = Extension(
    **data.load("extensions/knative"),
    when=["*.knative.dev.*"],
    types=[ComputedType(_TYPE)],
    actions=[
        Action(_TYPE, "resolve", resolve, "knative.resolveInput", "knative.resolveOutput", collection=True),
        Action(_TYPE, "invoke", invoke, "knative.invokeInput", "knative.invokeOutput", collection=True),
    ],
)
