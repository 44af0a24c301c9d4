"""kubeadm: the configuration that it leaves in a cluster, and the command that joins a node to it."""

from gateway import data
from gateway.extensions.interface import Action, Extension
from gateway.extensions.kubeadm.config import CONFIG
from gateway.extensions.kubeadm.join import join_command

EXTENSION = Extension(
    **data.load("extensions/kubeadm"),
    when=["configmap/kube-system/kubeadm-config"],
    types=[CONFIG],
    actions=[Action(CONFIG.id, "joinCommand", join_command, "kubeadm.joinInput", "kubeadm.joinOutput")],
)
