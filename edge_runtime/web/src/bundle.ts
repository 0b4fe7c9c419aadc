// A bundle's SDs and its two ONNX graphs. All scoring happens in the graphs; docs/bundle.md gives their signatures.
import * as ort from "onnxruntime-web/wasm";
import { unpack } from "./repository";
import { type Bytes, linesOf, type Manifest, type Service, textOf } from "./types";

const ENCODED_AT_ONCE = 256;
const UNLISTED = 1;

/** What the model makes of some SDs, one after the other. */
export type Encoded = { vectors: number[][]; extras: number[][]; slots: bigint[][]; origin: number[] };

let runtime: Promise<void> | undefined;

export function loadRuntime(): Promise<void> {
  runtime ??= fetch("runtime.gzip")
    .then(async (answer) => {
      ort.env.wasm.numThreads = 1;
      ort.env.wasm.wasmBinary = await unpack(new Uint8Array(await answer.arrayBuffer()));
    })
    .catch((error) => {
      runtime = undefined;
      throw error;
    });
  return runtime;
}

export const floats = (values: ArrayLike<number>, ...shape: number[]) =>
  new ort.Tensor("float32", Float32Array.from(values), shape);
export const integers = (values: (number | bigint)[], ...shape: number[]) =>
  new ort.Tensor("int64", BigInt64Array.from(values, BigInt), shape);

function rowsOf<T>(tensor: ort.Tensor): T[][] {
  const [count, width] = tensor.dims;
  const data = Array.from(tensor.data as unknown as ArrayLike<T>);
  return Array.from({ length: count }, (_, row) => data.slice(row * width, (row + 1) * width));
}

export class Bundle {
  readonly manifest: Manifest;
  readonly services: Service[];
  readonly rowOf: Map<string, number>;
  private encoder?: Promise<[ort.InferenceSession, Map<string, number>]>;

  static async open(files: Record<string, Bytes>): Promise<Bundle> {
    await loadRuntime();
    return new Bundle(files, await ort.InferenceSession.create(files["model.onnx"]));
  }

  private constructor(
    readonly files: Record<string, Bytes>,
    readonly session: ort.InferenceSession,
  ) {
    this.manifest = JSON.parse(textOf(files["manifest.json"]));
    this.services = linesOf(files["services.jsonl"]).map((line) => JSON.parse(line));
    this.rowOf = new Map(this.services.map((service, row) => [service.item, row]));
  }

  array(name: string): Uint8Array | Uint32Array {
    const { dtype, shape, offset } = this.manifest.arrays[name];
    return new (dtype === "uint8" ? Uint8Array : Uint32Array)(this.files["arrays.bin"].buffer, offset, shape[0]);
  }

  listed(): boolean[] {
    return Array.from(this.array("status"), (status) => status !== UNLISTED);
  }

  /** The rows of each token that starts with `prefix`. */
  postings(prefix: string): [string, number[]][] {
    const [offsets, rows] = [this.array("term_offsets"), this.array("term_rows")];
    return linesOf(this.files["terms.txt"]).flatMap((term, at) =>
      term.startsWith(prefix) ? [[term, Array.from(rows.subarray(offsets[at], offsets[at + 1]))]] : [],
    );
  }

  /** `origin` is an SD's row in the bundle, or the number of rows for one that has none. */
  async encode(tokens: string[][], origin: number[]): Promise<Encoded> {
    const encoded: Encoded = { vectors: [], extras: [], slots: [], origin };
    if (!tokens.length) return encoded;
    this.encoder ??= ort.InferenceSession.create(this.files["encode.onnx"]).then((session) => [
      session,
      new Map(linesOf(this.files["vocabulary.txt"]).map((token, at) => [token, at])),
    ]);
    const [session, known] = await this.encoder;
    const [offsets, facts] = [this.array("fact_offsets"), this.array("facts")];
    const lists = tokens.map((found, at) => {
      const kept = facts.subarray(offsets[origin[at]], offsets[Math.min(origin[at] + 1, this.services.length)]);
      return [...new Set([...found.flatMap((token) => known.get(token) ?? []), ...kept])].sort((a, b) => a - b);
    });
    for (let first = 0; first < lists.length; first += ENCODED_AT_ONCE) {
      const some = lists.slice(first, first + ENCODED_AT_ONCE);
      const width = 1 + Math.max(...some.map((list) => list.length));
      const table = some.flatMap((list) => [...list, ...Array(width - list.length).fill(known.size)]);
      const origins = integers(origin.slice(first, first + some.length), some.length);
      const found = await session.run({ tokens: integers(table, some.length, width), origin: origins });
      encoded.vectors.push(...rowsOf<number>(found.vectors));
      encoded.extras.push(...rowsOf<number>(found.extras));
      encoded.slots.push(...rowsOf<bigint>(found.slots));
    }
    return encoded;
  }
}
