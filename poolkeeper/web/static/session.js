// Who is signed in, and to which pool. It is filled in once, before any view is drawn.

export const session = {
  me: /** @type {Api.Me} */ ({}),
  pool: "",
  workflows: /** @type {Api.WorkflowView[]} */ ([]),
};

// These decide only what is offered. The server decides what is allowed.
export const isAdmin = () => session.me.role === "admin";
export const mayAsk = () => session.me.role !== "viewer";
