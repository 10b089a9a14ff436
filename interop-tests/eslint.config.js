// For the whole repository: run eslint from its root, with `--config`.
import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/", "**/.venv/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: ["**/page/**"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["**/page/**/*.js"], languageOptions: { globals: globals.browser } },
];
