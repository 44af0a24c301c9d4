// Runs node's oidc-provider on loopback, with its own login and consent pages, and at its strictest: PKCE is
// required, and a refresh token works once. Its people are read from a file whenever it needs one.
//
//   node provider.js PORT PEOPLE_FILE CLIENT_JSON

import { readFileSync } from "node:fs";
import Provider from "oidc-provider";

const [port, peopleFile, client] = process.argv.slice(2);

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ grant_types: ["authorization_code", "refresh_token"], ...JSON.parse(client) }],
  claims: { profile: ["name", "preferred_username"], groups: ["groups"] },
  pkce: { required: () => true },
  rotateRefreshToken: true,
  findAccount(_, sub) {
    const claims = JSON.parse(readFileSync(peopleFile, "utf8"))[sub];
    return claims ? { accountId: sub, claims: () => ({ sub, ...claims }) } : undefined;
  },
});

// Its pages would fetch a font from the internet.
provider.use((context, next) => {
  context.set("Content-Security-Policy", "default-src 'self' 'unsafe-inline'");
  return next();
});
provider.listen(Number(port), "127.0.0.1");
