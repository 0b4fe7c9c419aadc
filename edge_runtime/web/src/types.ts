// The shapes of docs/protocol.md and docs/bundle.md, as far as the page reads them.

export type Values = string | string[];
export type Reading = { value: boolean | number | string; time: string; ttl_s?: number };
export type Live = Record<string, Record<string, Reading>>;

export interface Service {
  item: string;
  title?: string;
  description?: string;
  category?: Values;
  tags?: Values;
  provider?: Values;
  price?: number;
  url?: string;
  attributes?: Record<string, Values>;
  latitude?: number;
  longitude?: number;
  radius_km?: number;
  opening_hours?: string;
  timezone?: string;
  country?: string;
  valid_until?: string;
  available?: boolean;
  live?: Record<string, Reading>;
  qos?: { latency_ms?: number; availability?: number };
}

export type Entry = { seq: number; item: string; service: Service | null; tokens: string[] };

export interface Manifest {
  format: number;
  files: Record<string, unknown>;
  arrays: Record<string, { dtype: string; shape: number[]; offset: number }>;
  model_id: string;
  created: string;
  timezone: string;
  relations: string[];
  contexts: string[];
  summary: { interactions: number };
  widths: [number, number, number, number];
}

export type Bytes = Uint8Array<ArrayBuffer>;
export type Place = { latitude: number; longitude: number };

export interface Context {
  place?: Place;
  withinKm?: number;
  /** Milliseconds since 1970; unknown if the clock cannot be trusted. */
  time?: number;
  /** A token, such as `category=cafe`. */
  category?: string;
}

export const listOf = (values: Values | undefined): string[] => (values === undefined ? [] : [values].flat());
export const textOf = (bytes: Bytes): string => new TextDecoder().decode(bytes);
export const linesOf = (bytes: Bytes): string[] => textOf(bytes).split("\n").slice(0, -1);
