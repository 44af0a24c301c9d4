// An extension of the Rancher Dashboard, which offers these pages of Cluster Management whatever the server has.
// Each gets the condition that the Dashboard's other entries have: a type that the caller must be able to list.

window["drover-menu-1"] = {
  default(plugin) {
    const needs = {
      "cloud-credentials": "management.cattle.io.nodedriver",
      "rke-node-providers": "management.cattle.io.nodedriver",
      "rke-kontainer-providers": "management.cattle.io.kontainerdriver",
      hostedprovider: "management.cattle.io.kontainerdriver",
      "ext.cattle.io.kubeconfig": "ext.cattle.io.kubeconfig",
    };
    plugin.addProduct({
      init(_, store) {
        // `plugin.DSL` would mark the product as this extension's, and a logout would then remove all of it.
        for (const [name, ifHaveType] of Object.entries(needs)) {
          const obj = { name, ifHaveType, ifHaveVerb: "GET" };
          store.commit("type-map/virtualType", { product: "manager", obj });
        }
      },
    });
  },
};
