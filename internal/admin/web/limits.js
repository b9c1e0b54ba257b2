// The Limits dialog.

import { api, get } from "./api.js";
import { ask } from "./dialog.js";

const FIELDS = {
  initial: { label: "Initial", hint: "Permits to create shapes" },
  initial_min: { label: "Adaptive floor", hint: "The size of the snapshot pool" },
  existing: { label: "Existing", hint: "Permits for reads, polls and streams" },
  subset: { label: "Subset", hint: "Permits for subset queries" },
  max_wait: { label: "Longest wait", hint: "Then a request is refused" },
  max_waiters: { label: "Longest queue", hint: "Requests, for each class" },
  initial_target: { label: "Queueing target", hint: "How long a creation may queue upstream" },
  table_limits: { label: "Table limits", hint: "Creations at once, such as events=4, audit=2", wide: true, optional: true },
  table_priorities: { label: "Table priorities", hint: "Such as todos=high, audit=low", wide: true, optional: true },
};

const BY_TABLE = ["table_limits", "table_priorities"];

/** Asks the gate anew, since the page may be a second behind the last change. */
export async function editLimits() {
  const status = await get("status");
  const { limits } = status;
  ask({
    title: status.name ? `Limits of ${status.name}` : "Limits",
    text: `${reach(status)} ${status.dry_run ? "In this dry run the limits only decide what is counted." : "Lowering a limit ends no request."}`,
    fields: FIELDS,
    values: { ...limits, ...Object.fromEntries(BY_TABLE.map((field) => [field, writeTables(limits[field])])) },
    confirm: "Apply",
    done: status.fleet?.connected === false ? "The limits have changed on this gate only." : "The limits have changed.",
    run(body) {
      for (const field of BY_TABLE.filter((name) => name in body)) body[field] = tableChanges(field, limits[field], body[field]);
      return api("PATCH", "limits", { body });
    },
  });
}

function reach({ fleet }) {
  if (!fleet) return "A change applies at once, and lasts until the gate restarts.";
  if (fleet.connected) return "A change applies at once, to the whole fleet.";
  return "The fleet's database is away. Until it is back, a change reaches no other replica and is lost if this gate restarts. " +
    "Of the limits that the fleet divides, this gate keeps to a conservative share, which a higher value may not raise.";
}

const writeTables = (settings) => Object.entries(settings).map(([table, value]) => `${table}=${value}`).join(", ");

/** The patch that turns the settings from what they were into what text says. */
function tableChanges(field, before, text) {
  const changes = new Map(Object.keys(before).map((table) => [table, null]));
  for (const entry of text.match(/(?:"[^"]*"|[^,])+/g) ?? []) {
    if (entry.trim() === "") continue;
    const [, table, value] = entry.match(/^\s*(\S.*?)\s*=\s*([^=\s]+)\s*$/) ?? [];
    if (!table) throw new Error(`${field} needs table=value between its commas`);
    if (String(before[table]) === value) changes.delete(table);
    else changes.set(table, /^\d+$/.test(value) ? Number(value) : value);
  }
  return Object.fromEntries(changes);
}
