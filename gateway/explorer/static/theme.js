// Light or dark: the system's choice, until the user makes their own.

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.theme ?? "";
}

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.theme ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem("theme");
  else localStorage.theme = next;
  applyTheme();
}
