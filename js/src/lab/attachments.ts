/** Files that were pasted, dropped or chosen, until their message is sent. */
import { closeIcon } from "@jupyterlab/ui-components";
import { h } from "../dom";
import { iconButton } from "./icons";
import type { ToKernel } from "./protocol";

const MOST_MEGABYTES = 30;
const MOST_FILES = 20;
// Jupyter's server closes the connection on a message of over 10 MB.
const PIECE_BYTES = 3_000_000;

export class Attachments {
  readonly element = h("div", "ca-attachments");
  files: File[] = [];

  constructor(private readonly changed: () => void) {}

  add(files: File[]): void {
    const all = [...this.files, ...files];
    const bytes = all.reduce((sum, file) => sum + file.size, 0);
    if (all.length <= MOST_FILES && bytes <= MOST_MEGABYTES * 1e6) this.set(all);
    else {
      this.refuse(
        `A message takes ${MOST_FILES} files and ${MOST_MEGABYTES} MB at most. ` +
          "Upload larger ones in the file browser, and name them with @.",
      );
    }
  }

  refuse(why: string): void {
    this.set(this.files);
    this.element.append(h("div", { class: "ca-refusal", role: "alert" }, why));
  }

  take(): File[] {
    const { files } = this;
    this.set([]);
    return files;
  }

  private set(files: File[]): void {
    this.files = files;
    const chips = files.map((file) => {
      const remove = iconButton(closeIcon, `Remove ${file.name}`, () => {
        this.element.parentElement?.querySelector("textarea")?.focus();
        this.set(this.files.filter((other) => other !== file));
      });
      return h("span", "ca-chip", h("span", { title: file.name }, file.name), remove);
    });
    this.element.replaceChildren(...chips);
    this.changed();
  }
}

function base64(blob: Blob): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

/** Send a file ahead of its message. It rejects for what cannot be read, such as a folder. */
export async function upload(file: File, send: (message: ToKernel) => void) {
  const id = crypto.getRandomValues(new Uint32Array(2)).join("");
  for (let start = 0; start === 0 || start < file.size; start += PIECE_BYTES) {
    send({ type: "upload", id, data: await base64(file.slice(start, start + PIECE_BYTES)) });
  }
  return { id, name: file.name };
}
