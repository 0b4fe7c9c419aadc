// What the page remembers of its user: in this browser, or, in a kiosk, only in memory. Never the place.

const KEY = `ucww-edge memory 1 ${location.pathname.replace(/index\.html$/, "")}`;

type List = "history" | "dismissed" | "interests";

export class Memory {
  history: string[] = [];
  dismissed: string[] = [];
  interests: string[] = [];

  constructor(private readonly storage: Storage | undefined) {
    this.load();
  }

  /** Reads first, because another tab may have written. */
  set(list: List, value: string, present: boolean): void {
    this.load();
    this[list] = [...this[list].filter((one) => one !== value), ...(present ? [value] : [])];
    const { history, dismissed, interests } = this;
    this.storage?.setItem(KEY, JSON.stringify({ history, dismissed, interests }));
  }

  forget(): void {
    this.storage?.removeItem(KEY);
    this.history = this.dismissed = this.interests = [];
  }

  load(): void {
    if (!this.storage) return;
    const { history = [], dismissed = [], interests = [] } = JSON.parse(this.storage.getItem(KEY) ?? "{}");
    Object.assign(this, { history, dismissed, interests });
  }
}
