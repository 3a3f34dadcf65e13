/** Unsent text outlasts a reload. It goes where its notebook goes, and a new file starts with none. */
import type { Contents } from "@jupyterlab/services";

export const draftKey = (path: string) => `codeagent-jupyter:draft:${path}`;

/** Remove the drafts of a file, or of all in a folder. Each comes back with the rest of its path. */
function take(path: string | undefined): [rest: string, text: string][] {
  if (!path) return [];
  const start = draftKey(path);
  const found = Object.entries<string>(sessionStorage).filter(([key]) => `${key}/`.startsWith(`${start}/`));
  for (const [key] of found) sessionStorage.removeItem(key);
  return found.map(([key, text]) => [key.slice(start.length), text]);
}

export function moveDraftsWithFiles(contents: Contents.IManager): void {
  contents.fileChanged.connect((_, { type, oldValue, newValue }) => {
    if (type === "save") return;
    const moved = take(oldValue?.path);
    take(newValue?.path);
    if (type !== "rename") return;
    for (const [rest, text] of moved) sessionStorage.setItem(draftKey(`${newValue?.path}${rest}`), text);
  });
}
