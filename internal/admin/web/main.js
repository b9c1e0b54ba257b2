// Polls the admin API once a second, and hands each answer to its part of the
// page. Polling needs no reconnection logic, and passes through any proxy.

import { api, setToken } from "./api.js";
import { showControls } from "./controls.js";
import { byId, setTexts } from "./dom.js";
import { showFleet } from "./fleet.js";
import { showOffline, showOverview } from "./overview.js";
import { refreshPermits } from "./permits.js";
import { refreshQuarantine } from "./quarantine.js";
import { latest, showTimeline } from "./timeline.js";
import { refreshWarm } from "./warm.js";

const INTERVAL_MS = 1000;

let lastHeard;

async function refresh() {
  const status = await api("GET", "status");
  const has = (feature) => status.features.includes(feature);
  const [samples] = await Promise.all([
    api("GET", `history?since=${latest()}`),
    refreshPermits(),
    has("quarantine") && refreshQuarantine(status),
  ]);
  byId("quarantine").hidden = !has("quarantine");
  byId("warm").hidden = !has("warm");
  if (has("warm")) refreshWarm(status); // not awaited: its database may be the trouble
  showOverview(status);
  showControls(status);
  showTimeline(status, samples);
  showFleet(status);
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
    showOffline(error, lastHeard);
    show("stale");
  }
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
}
