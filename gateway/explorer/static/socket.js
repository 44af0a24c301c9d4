// A subscribe socket that comes back by itself. Closing it ends its watches.

import { get, session } from "./api.js";
import { apiOf } from "./urls.js";

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 10_000;

/**
 * Sends `messages` each time the socket opens. `onState` gets "" while all is well, else what is wrong.
 * Gives a function that closes it for good.
 */
export function subscribe(url, messages, onFrame, onState = () => {}) {
  let socket, timer;
  let pause = FIRST_PAUSE_MS;

  function open() {
    let problem = "Reconnecting…";
    let openedAt = 0;
    socket = new WebSocket(url.replace(/^http/, "ws"));
    socket.onopen = () => {
      openedAt = Date.now();
      for (const message of messages) socket.send(JSON.stringify(message));
      onState("");
    };
    socket.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      if (frame.name === "resource.error") problem = frame.data.error;
      else if (frame.name === "resource.stop") socket.close();
      else if (frame.name !== "ping") onFrame(frame);
    };
    socket.onclose = () => {
      onState(problem);
      if (!openedAt) diagnose(socket);
      else if (Date.now() - openedAt > LONGEST_PAUSE_MS) pause = FIRST_PAUSE_MS;
      timer = setTimeout(open, pause);
      pause = Math.min(2 * pause, LONGEST_PAUSE_MS);
    };
  }

  /** A browser hides why a handshake failed. This finds out if the session has ended, or Drover is there. */
  async function diagnose(failed) {
    const { ok } = await get(apiOf(url).root);
    if (ok && failed === socket && socket.onclose) onState("Drover offers no watch on this");
  }

  function close() {
    clearTimeout(timer);
    session.signal.removeEventListener("abort", close);
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  }

  open();
  session.signal.addEventListener("abort", close);
  return close;
}

/** Runs `work` soon after a call, one run at a time, however many calls there are. */
export function coalesced(work, milliseconds = 300) {
  let running = Promise.resolve();
  let waiting = false;
  return () => {
    if (waiting) return;
    waiting = true;
    running = running.then(async () => {
      await new Promise((resolve) => setTimeout(resolve, milliseconds));
      waiting = false;
      await work();
    });
  };
}
