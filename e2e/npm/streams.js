// Serves Durable Streams on a free loopback port, and prints its URL. Its argument
// is how long a quiet long poll lasts, in milliseconds.
import { DurableStreamTestServer } from "@durable-streams/server";

const server = new DurableStreamTestServer({ host: "127.0.0.1", port: 0, longPollTimeout: Number(process.argv[2]) });
console.log(await server.start());
