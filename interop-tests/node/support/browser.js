import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

function findChromium() {
  const directories = process.env.PATH.split(delimiter);
  const onPath = ["chromium", "chromium-browser", "google-chrome"]
    .flatMap((name) => directories.map((directory) => join(directory, name)))
    .find(existsSync);
  const path = process.env.CHROMIUM || onPath;
  if (!path) throw new Error("no chromium on PATH: install it, or set CHROMIUM");
  return path;
}

/** A headless browser that can reach only this machine, where `site.example` also lives. */
export function launchBrowser(...extraArguments) {
  const hosts = "MAP site.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1";
  return chromium.launch({
    executablePath: findChromium(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-proxy-server",
      `--host-resolver-rules=${hosts}`,
      ...extraArguments,
    ],
  });
}
