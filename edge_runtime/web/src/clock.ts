// Wall-clock time in a named zone. Browsers compute with dates in their own zone only.

const formats = new Map<string, Intl.DateTimeFormat>();

/** The zone's wall clock at an instant, as a Date whose UTC fields show it. */
export function wallClock(time: number, timeZone: string): Date {
  if (!formats.has(timeZone))
    formats.set(timeZone, new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" }));
  const [, sign, hours, minutes] = formats
    .get(timeZone)!
    .format(time)
    .match(/([+-])(\d\d):(\d\d)/) ?? ["", "+", 0, 0];
  return new Date(time + (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000);
}

/** The instant at which the zone's clock shows a typed time such as 2027-01-12T18:30. */
export function instantOf(typed: string, timeZone: string): number {
  const wall = Date.parse(`${typed}Z`);
  const corrected = (guess: number) => guess + wall - wallClock(guess, timeZone).getTime();
  return corrected(corrected(wall));
}

const PART_STARTS = { night: 0, morning: 5, midday: 11, afternoon: 14, evening: 18 };
const DAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

export function momentTokens(time: number, timeZone: string): string[] {
  const wall = wallClock(time, timeZone);
  const [part] = Object.entries(PART_STARTS).findLast(([, start]) => start <= wall.getUTCHours() % 23)!;
  return [`#part of day=${part}`, `#day of week=${DAYS[wall.getUTCDay()]}`];
}
