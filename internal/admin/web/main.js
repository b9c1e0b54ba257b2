// Polls the admin API once a second, and hands each answer to its part of the
// page. Polling needs no reconnection logic, and passes through any proxy.

import { get, setToken, shard } from "./api.js";
import { showControls } from "./controls.js";
import { byId, setTexts } from "./dom.js";
import { refreshFailures } from "./failures.js";
import { showFleet } from "./fleet.js";
import { showOffline, showOverview } from "./overview.js";
import { nextRefresh, refreshSoon } from "./pace.js";
import { refreshPermits } from "./permits.js";
import { refreshQuarantine } from "./quarantine.js";
import { showShards } from "./shards.js";
import { showSharing } from "./sharing.js";
import { showSwitch } from "./switch.js";
import { showTables } from "./tables.js";
import { refreshTimeline } from "./timeline.js";
import { refreshWarm } from "./warm.js";

let lastHeard;

onhashchange = () => {
  byId("dialog").close(); // it was about another shard
  refreshSoon();
};

async function refresh() {
  const status = await get("status");
  const has = (feature) => status.features.includes(feature);
  showShards(status);
  await Promise.all([refreshTimeline(status), refreshPermits(), refreshFailures(), has("quarantine") && refreshQuarantine(status)]);
  byId("quarantine").hidden = !has("quarantine");
  byId("warm").hidden = !has("warm");
  if (has("warm")) refreshWarm(status); // not awaited: its database may be the trouble
  for (const showPart of [showOverview, showControls, showSwitch, showTables, showSharing, showFleet]) showPart(status);
  lastHeard = status.time;
}

/** Shows the dashboard as "live" or "stale", or asks for the token at "login". */
function show(state) {
  byId("login").hidden = state !== "login";
  byId("dashboard").hidden = state === "login";
  byId("dashboard").classList.toggle("stale", state === "stale");
  byId("actions").hidden = state !== "live";
}

/** Resolves once a token has been entered. */
function login(rejected) {
  show("login");
  setTexts({ "login-error": rejected ? "That is not this gate's token." : "" });
  byId("token").focus();
  return new Promise((resolve) => {
    byId("login").onsubmit = (event) => {
      event.preventDefault();
      setToken(byId("token").value);
      byId("login").reset();
      resolve();
    };
  });
}

for (let entered = false; ;) {
  try {
    await refresh();
    show("live");
  } catch (error) {
    if (error.code === "token_required") {
      await login(entered);
      entered = true;
      continue;
    }
    if (error.code === "unknown_upstream" && shard()) {
      history.replaceState(null, "", "#"); // a link to a shard that is gone
      continue;
    }
    showOffline(error, lastHeard);
    show("stale");
  }
  await nextRefresh();
}
