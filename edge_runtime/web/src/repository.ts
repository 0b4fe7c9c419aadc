// Fetches the feed that every device fetches, and keeps it. Each file is checked against the hash that leads to it;
// the start of that chain, timestamp.json, is trusted because it comes from the origin that served this code.
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex } from "@noble/hashes/utils.js";
import { str as crc32 } from "crc-32";
import { get, set } from "idb-keyval";
import { type Bytes, type Entry, linesOf, type Live, type Manifest, textOf } from "./types";

const FORMAT = 1;
const PATIENCE_MS = 15_000;

type Listed = { length: number; hashes: { sha256: string }; version: number };
type Index = {
  format: number;
  model: string | null;
  segments: { target: string; last: number }[];
  digest: { entries: number; crc32_sum: number };
  live: string | null;
  timezone: string;
};

/** All that ranks. It is stored in one piece, so an update is either there whole or not at all. */
export interface Copy {
  version: number;
  model: string | null;
  files: Record<string, Bytes>;
  entries: Map<string, Entry & { crc32: number }>;
  seq: number;
  live: Live;
  timezone: string;
}

const KEY = `copy ${FORMAT} ${location.pathname.replace(/index\.html$/, "")}`;
export const storedCopy = (): Promise<Copy | undefined> => get(KEY);
export const storeCopy = (copy: Copy): Promise<void> => set(KEY, copy);

export async function unpack(bytes: Bytes): Promise<Bytes> {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function download(path: string, listed?: Listed): Promise<Bytes> {
  const signal = AbortSignal.timeout(PATIENCE_MS + Math.ceil((listed?.length ?? 0) / 5));
  const answer = await fetch(`v1/${path}`, { cache: "no-store", credentials: "omit", signal });
  if (!answer.ok) throw new Error(`the server answered ${answer.status}`);
  const bytes = new Uint8Array(await answer.arrayBuffer());
  if (listed && bytesToHex(sha256(bytes)) !== listed.hashes.sha256) throw new Error("a file does not match its hash");
  return bytes;
}

async function metadata(role: string, listed?: Listed) {
  return JSON.parse(textOf(await download(`metadata/${listed ? `${listed.version}.` : ""}${role}.json`, listed)))
    .signed;
}

/** The repository's present state, or undefined if `old` has it. What has not changed is shared with `old`. */
export async function fetchUpdate(old: Copy | undefined): Promise<Copy | undefined> {
  const timestamp = await metadata("timestamp");
  if (old && timestamp.version <= old.version) return undefined;
  const snapshot = await metadata("snapshot", timestamp.meta["snapshot.json"]);
  const targets: Record<string, Listed> = (await metadata("targets", snapshot.meta["targets.json"])).targets;
  const read = async (name: string) =>
    unpack(await download(`targets/${name.replace(/[^/]+$/, `${targets[name].hashes.sha256}.$&`)}`, targets[name]));

  const index: Index = JSON.parse(textOf(await read("index.json.gz")));
  if (index.format > FORMAT) throw new Error("the feed is newer than this page");
  const live = index.live ? JSON.parse(textOf(await read(index.live))) : {};
  let files = old?.model === index.model ? old.files : {};
  if (index.model && old?.model !== index.model) {
    const manifest = await read("model/manifest.json.gz");
    const about: Manifest = JSON.parse(textOf(manifest));
    if (about.format > FORMAT) throw new Error("the model is newer than this page");
    const fetched = Object.keys(about.files).map(async (name) => [name, await read(`model/${name}.gz`)]);
    files = { "manifest.json": manifest, ...Object.fromEntries(await Promise.all(fetched)) };
  }

  async function follow(from: Pick<Copy, "entries" | "seq">) {
    const segments = index.segments.filter((segment) => segment.last > from.seq);
    const entries = segments.length ? new Map(from.entries) : from.entries;
    for (const data of await Promise.all(segments.map((segment) => read(segment.target)))) {
      for (const line of linesOf(data)) {
        const entry: Entry = JSON.parse(line);
        entries.set(entry.item, { ...entry, crc32: crc32(line) >>> 0 });
      }
    }
    const sum = [...entries.values()].reduce((total, entry) => total + entry.crc32, 0);
    const whole = entries.size === index.digest.entries && sum === index.digest.crc32_sum;
    return whole ? { entries, seq: index.segments.at(-1)?.last ?? 0 } : undefined;
  }
  const feed = (old && (await follow(old))) ?? (await follow({ entries: new Map(), seq: 0 }));
  if (!feed) throw new Error("the feed does not add up to its digest");
  return { version: timestamp.version, model: index.model, files, ...feed, live, timezone: index.timezone };
}
