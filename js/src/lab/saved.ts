/** Draws a saved turn with the live components. The file may come from anyone, so its data is not trusted. */
import type { IRenderMime, IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { Widget } from "@lumino/widgets";
import { Turn } from "../components/turn";
import type { Artifact, TurnEvent } from "../events";
import { MIME_TYPE, registryOf, resultsWith } from "./withheld";

// No question: a file must not be able to put a form in front of the user.
const DRAWN = new Set(
  "started text reasoning cited notice tool_preview tool_started delegated tool_result usage end".split(" "),
);
const PICTURE = /<img src="data:image\/\w+;base64,([A-Za-z0-9+/=]*)"/g;

/** A picture is saved once, in the HTML, and its artifact holds its number there. */
function fillPictures(artifacts: Artifact[], pictures: string[]): void {
  for (const { kind, payload } of artifacts) {
    const image = payload as { data: unknown };
    if (kind !== "image" || typeof image.data !== "number") continue;
    image.data = pictures[image.data];
    if (typeof image.data !== "string") throw new RangeError("The picture is missing.");
  }
}

function replay({ data, metadata, trusted }: IRenderMime.IMimeModel, registry: IRenderMimeRegistry): Turn {
  if ((data[MIME_TYPE] as { version: number }).version !== 1) throw new TypeError("From a later release.");
  const own = metadata[MIME_TYPE] as { events: string; continued?: string[] };
  const saved: TurnEvent[] = JSON.parse(own.events);
  const events = saved.filter(({ type }) => DRAWN.has(type));
  const pictures = [...String(data["text/html"]).matchAll(PICTURE)].map((match) => match[1] ?? "");
  for (const event of events) {
    if (event.type === "tool_result") fillPictures(event.artifacts, pictures);
    // It ends up as a class, and Lab's own classes can cover the page.
    if (event.type === "notice" && event.level !== "warning") event.level = "info";
  }
  const [key] = events.flatMap((event) => (event.type === "tool_result" && event.held) || []);
  const withheld = key ? resultsWith(key) : undefined;
  const rendermime = registryOf(withheld) ?? registry;
  const turn = new Turn({ answer() {}, stop() {}, withheld, rendermime, untrusted: !trusted });
  turn.apply(events);
  turn.finish();
  // More of a call's result, below a picture.
  for (const card of turn.element.querySelectorAll<HTMLElement>(".ca-card[data-call]")) {
    if (own.continued?.includes(card.dataset.call ?? "")) card.firstElementChild?.remove();
  }
  turn.element.classList.replace("ca-turn", "ca-saved");
  turn.element.classList.add("ca-replayed");
  return turn;
}

class SavedTurn extends Widget implements IRenderMime.IRenderer {
  private turn: Turn | undefined;

  constructor(private readonly registry: IRenderMimeRegistry) {
    super();
    this.disposed.connect(() => this.turn?.dispose());
  }

  async renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    try {
      this.turn?.dispose();
      this.turn = replay(model, this.registry);
      this.node.replaceChildren(this.turn.element);
    } catch {
      // Damaged, or stripped of its metadata: show what Lab shows without this extension.
      const renderer = this.registry.createRenderer("text/html" in model.data ? "text/html" : "text/plain");
      this.node.replaceChildren(renderer.node);
      this.disposed.connect(() => renderer.dispose());
      await renderer.renderModel(model);
    }
  }
}

export function savedTurns(registry: IRenderMimeRegistry): IRenderMime.IRendererFactory {
  return {
    safe: true,
    mimeTypes: [MIME_TYPE],
    defaultRank: 0,
    createRenderer: () => new SavedTurn(registry),
  };
}

/** A turn's picture is an ordinary output, and Lab's renderer ignores the alt text in its metadata. */
export function describePictures(registry: IRenderMimeRegistry): void {
  for (const type of ["image/png", "image/jpeg"]) {
    const factory = registry.getFactory(type);
    if (!factory) continue;
    const createRenderer = (options: IRenderMime.IRendererOptions) => {
      const renderer = factory.createRenderer(options);
      const render = renderer.renderModel.bind(renderer);
      renderer.renderModel = async (model) => {
        await render(model);
        const alt = (model.metadata[type] as { alt?: unknown } | undefined)?.alt;
        if (MIME_TYPE in model.metadata && typeof alt === "string")
          renderer.node.querySelector("img")?.setAttribute("alt", alt);
      };
      return renderer;
    };
    registry.addFactory({ safe: factory.safe, mimeTypes: [type], createRenderer }, registry.getRank(type));
  }
}
