/** Unsent text and files outlast a reload. They go where their notebook goes, and a new file starts with none. */
import type { Contents } from "@jupyterlab/services";

export const draftKey = (path: string) => `codeagent-jupyter:draft:${path}`;

const FILES = "files";
// A tab that was closed cannot remove its own.
const FILES_KEPT_MS = 24 * 3600 * 1000;

let database: Promise<IDBDatabase> | undefined;

function done<T>(request: IDBRequest<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/** Files are too large for the tab's own store, which has only their key here: a time and a random number. */
async function fileStore(): Promise<IDBObjectStore> {
  if (!database) {
    const request = indexedDB.open("codeagent-jupyter");
    request.onupgradeneeded = () => request.result.createObjectStore(FILES);
    database = done(request);
  }
  return (await database).transaction(FILES, "readwrite").objectStore(FILES);
}

/** Where the browser stores nothing, the files are still in the composer. */
function change(how: (store: IDBObjectStore) => void): void {
  fileStore()
    .then(how)
    .catch(() => undefined);
}

const filesKey = (path: string) => `${draftKey(path)}/${FILES}`;

export function keepFiles(path: string, files: File[]): void {
  const [old, key] = [sessionStorage.getItem(filesKey(path)), [Date.now(), Math.random()]];
  if (old) change((store) => store.delete(JSON.parse(old)));
  sessionStorage.removeItem(filesKey(path));
  if (!files.length) return;
  sessionStorage.setItem(filesKey(path), JSON.stringify(key));
  change((store) => store.put(files, key));
}

export async function keptFiles(path: string): Promise<File[]> {
  const key = sessionStorage.getItem(filesKey(path));
  const read = (store: IDBObjectStore) => done<File[] | undefined>(store.get(JSON.parse(key ?? "")));
  return (key && (await fileStore().then(read, () => undefined))) || [];
}

/** Remove the drafts of a file, or of all in a folder. Each comes back with the rest of its path. */
function take(path: string | undefined): [rest: string, text: string][] {
  if (!path) return [];
  const start = draftKey(path);
  const found = Object.entries<string>(sessionStorage).filter(([key]) => `${key}/`.startsWith(`${start}/`));
  for (const [key] of found) sessionStorage.removeItem(key);
  return found.map(([key, text]) => [key.slice(start.length), text]);
}

export function moveDraftsWithFiles(contents: Contents.IManager): void {
  change((store) => store.delete(IDBKeyRange.upperBound([Date.now() - FILES_KEPT_MS])));
  contents.fileChanged.connect((_, { type, oldValue, newValue }) => {
    if (type === "save") return;
    const moved = take(oldValue?.path);
    take(newValue?.path);
    if (type !== "rename") return;
    for (const [rest, text] of moved) sessionStorage.setItem(draftKey(`${newValue?.path}${rest}`), text);
  });
}
