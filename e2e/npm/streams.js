// Serves Durable Streams on a free loopback port, and prints its URL.
import { DurableStreamTestServer } from "@durable-streams/server";

// The suite expects a long poll to time out sooner than the default 30 s.
const server = new DurableStreamTestServer({ host: "127.0.0.1", port: 0, longPollTimeout: 500 });
console.log(await server.start());
