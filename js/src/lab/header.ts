/** Which notebook this is, what answers and under what protection, and its past sessions. */
import { Time } from "@jupyterlab/coreutils";
import { addIcon } from "@jupyterlab/ui-components";
import { cost } from "../components/footer";
import { h } from "../dom";
import { iconButton, pastIcon } from "./icons";
import type { Facts, Session } from "./protocol";

const SHIELD = {
  off: "Shield off",
  on: "Shield on",
  strict: "Strict Shield",
  stopped: "Shield: nothing is sent",
};

export interface HeaderHost {
  command(line: string): void;
  askForSessions(): void;
}

export const when = ({ modified }: Session) => Time.formatHuman(new Date(modified * 1000));

export class Header {
  private readonly name = h("span", "ca-notebook-name");
  private readonly facts = h("div", "ca-facts");
  private readonly opener = iconButton(pastIcon, "Past sessions", () =>
    this.toggle(Boolean(this.sessions.hidden)),
  );
  private readonly sessions = h("div", { class: "ca-sessions", role: "group", "aria-label": "Sessions" });
  readonly element: HTMLElement;

  constructor(private readonly host: HeaderHost) {
    const fresh = iconButton(addIcon, "New conversation", () => host.command("/new"));
    const title = h("div", "ca-panel-title", h("h2", "", "Agent"), this.name, fresh, this.opener);
    this.element = h("div", "ca-header", title, this.facts, this.sessions);
    this.element.onkeydown = ({ key }) =>
      key === "Escape" && !this.sessions.hidden ? this.close() : undefined;
    this.toggle(false);
  }

  set notebook(name: string) {
    this.name.textContent = this.name.title = name;
  }

  show(facts: Facts | null): void {
    const fact = (title: string, text: string, kind = "") => h("span", { title, class: kind }, text);
    this.facts.replaceChildren();
    if (!facts) return;
    const { model, mode, shield, context_left } = facts;
    const left = context_left === null ? "" : `${Math.floor(context_left * 100)}% context left`;
    this.facts.append(
      fact(`The model: ${model}. /model changes it.`, model || "No model yet", "ca-model"),
      fact(
        "What runs without asking. /mode changes it.",
        `${mode} mode`,
        mode === "bypass" ? "ca-risky" : "",
      ),
      fact("/protect keeps rows and personal data from the model.", SHIELD[shield], `ca-shield-${shield}`),
      ...(left ? [fact("How much of the model's window is free. /compact makes room.", left)] : []),
      ...(facts.cost === 0
        ? []
        : [fact("What this conversation's finished turns have cost.", cost(facts.cost))]),
    );
  }

  list(sessions: Session[]): void {
    const rows = sessions.map((session) => {
      const about = [session.current && "Current", when(session), session.notebook]
        .filter(Boolean)
        .join(" · ");
      const row = h("button", { type: "button" }, h("span", "", session.prompt), h("small", "", about));
      row.onclick = () => {
        this.close();
        if (!session.current) this.host.command(`/resume ${session.id}`);
      };
      return row;
    });
    this.sessions.replaceChildren(
      ...(rows.length ? rows : [h("p", "", "This project has no stored session.")]),
    );
  }

  private close(): void {
    this.toggle(false);
    this.opener.focus();
  }

  private toggle(open: boolean): void {
    this.sessions.hidden = !open;
    this.opener.ariaExpanded = String(open);
    if (!open) return;
    this.sessions.replaceChildren(h("p", "", "Waiting for the kernel…"));
    this.host.askForSessions();
  }
}
