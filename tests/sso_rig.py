"""A real OpenID Connect provider, a Drover that trusts it, and people who log in there."""

import fcntl
import json
import os
import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from bench.rig.servers import Drover, Server
from gateway.embedded.install import install_packages
from gateway.embedded.plane import ControlPlane
from tests.people import add_namespace, make_project, ok

SOURCE = Path(__file__).with_name("oidc")
CLIENT_ID = "drover"
CLIENT_SECRET = "a secret: 100% +awkward"
LOGIN = "/v1-public/oidc/login"
CALLBACK = "/v1-public/oidc/callback"


class OidcProvider(Server):
    ready_path = "/.well-known/openid-configuration"

    def __init__(self, directory):
        super().__init__()
        self.redirect_uris = []
        self._people = {}
        self._file = directory / "people.json"

    def command(self):
        programs = install_packages("nodejs 24.*")
        installed, wanted = SOURCE / "node_modules/.package-lock.json", SOURCE / "package-lock.json"
        with wanted.open() as lock:
            # Test processes run side by side.
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not installed.exists() or installed.stat().st_mtime < wanted.stat().st_mtime:
                env = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
                npm = [programs / "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
                subprocess.run(npm, cwd=SOURCE, env=env, check=True)
        client = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "redirect_uris": self.redirect_uris}
        return [programs / "node", SOURCE / "provider.js", str(self.port), self._file, json.dumps(client)]

    def headers(self, user=None, groups=()):
        return []

    def put(self, subject, *groups):
        self._store(
            subject,
            {"name": subject.title(), "preferred_username": f"{subject}@example.com", "groups": groups},
        )

    def remove(self, subject):
        self._store(subject, None)

    def _store(self, subject, claims):
        self._people[subject] = claims
        draft = self._file.with_suffix(".new")
        draft.write_text(json.dumps(self._people))
        draft.replace(self._file)

    def visit(self, url, subject):
        """Fill in its pages. Gives the URL that it sends the browser on to."""
        with self.anonymous() as browser:
            reply = browser.get(url)
            while reply.headers.get("location", "/").startswith(("/", f"{self.url}/")):
                if reply.is_redirect:
                    reply = browser.get(reply.headers["location"])
                else:
                    prompt = re.search(r'name="prompt" value="(\w+)"', reply.text)
                    assert prompt, reply.text
                    reply = browser.post(
                        reply.url, data={"prompt": prompt[1], "login": subject, "password": "-"}
                    )
        return reply.headers["location"]

    def fill_in(self, page, subject):
        """The same in a real browser."""
        page.get_by_placeholder("Enter any login").fill(subject)
        page.get_by_placeholder("and password").fill("-")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()


def flags(issuer):
    return [f"--oidc-issuer={issuer}", f"--oidc-client-id={CLIENT_ID}", "--oidc-recheck-seconds=1"]


@dataclass
class Site:
    plane: ControlPlane
    provider: OidcProvider
    drover: Drover
    api: httpx.Client

    def set_out(self, browser, subject, **params):
        """Gives the callback's URL."""
        return self.provider.visit(browser.get(LOGIN, params=params).headers["location"], subject)

    def session(self, subject, *groups):
        """The token of a new login."""
        self.provider.put(subject, *groups)
        with self.drover.anonymous() as browser:
            reply = browser.get(self.set_out(browser, subject))
        assert reply.is_redirect, reply.text
        return reply.cookies["R_SESS"]

    def project_of(self, group):
        """A project with one namespace, both named after the group that they are given to."""
        project = make_project(self.api, group)
        add_namespace(self.api, project, group)
        binding = {"projectId": project, "roleTemplateId": "project-member"}
        ok(
            self.api.post(
                "/v3/projectroletemplatebindings",
                json=binding | {"groupPrincipalId": f"oidc_group://{group}"},
            )
        )
        return project


@contextmanager
def running_site(directory, *args):
    """On a control plane of its own, since all processes of one installation must have the same flags."""
    provider = OidcProvider(directory)
    with ControlPlane(directory / "plane") as plane:
        drover = Drover(
            plane.kubeconfig,
            directory / "drover",
            tls=True,
            args=[*flags(provider.url), "--oidc-grace-seconds=600", *args],
            env={"DROVER_OIDC_CLIENT_SECRET": CLIENT_SECRET},
        )
        provider.redirect_uris.append(drover.url + CALLBACK)
        with provider, drover, drover.client() as api:
            yield Site(plane, provider, drover, api)
    assert "Traceback" not in drover.log, drover.log


def kubectl_with(config, home):
    """Runs kubectl with the text of a kubeconfig."""
    (home / "kubeconfig").write_text(config)
    command = [install_packages("kubernetes-client 1.34.3") / "kubectl", "--kubeconfig", home / "kubeconfig"]
    return lambda *args: subprocess.run([*command, *args], env={"HOME": home}, capture_output=True, text=True)


def me(client):
    [user] = ok(client.get("/v3/users?me=true"))["data"]
    return user


def groups_of(client):
    principals = ok(client.get("/v3/principals"))["data"]
    return sorted(each["name"] for each in principals if each["principalType"] == "group")
