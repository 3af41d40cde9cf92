// Templates make elements and text nodes, so nothing that a person or host says can become markup.

import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export const html = htm.bind(h);
