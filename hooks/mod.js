// What only newer versions of Claude Code can do. Older ones ignore this file, whereas an event in
// hooks.json that they do not know would make them drop every hook.

// The commands that never call the model. A shell hook's answer to one is headed "Operation stopped".
const ANSWERED = /^iloop:(status|help|pause|cancel|hint|report|land)$/;
const LONGEST_MS = 600000;

async function guard($, name, event) {
  const root = $.plugin.root;
  const done = await $.process.run(["sh", `${root}/hooks/guard`, name], {
    stdin: JSON.stringify(event),
    env: { CLAUDE_PLUGIN_ROOT: root, CLAUDE_PROJECT_DIR: await $.session.root() },
    timeoutMs: LONGEST_MS,
  });
  const reply = JSON.parse(done.stdout || "{}");
  // The host puts the plugin's name in front.
  return (reply.stopReason ?? reply.systemMessage ?? "").replace(/^iloop: /, "");
}

export function register(on) {
  on("command.run", { command: ANSWERED }, async ($, event, next) => {
    const text = await guard($, "command", {
      command_name: event.command,
      command_args: event.args,
      shows_markdown: true,
      session_id: await $.session.id(),
    });
    return text ? { text } : next(event);
  });

  on("classic.Interrupt", async ($, event, next) => {
    const text = await guard($, "interrupt", event);
    // A line break in the log would show as a replacement character.
    for (const line of text.split("\n").filter(Boolean)) $.ui.log(line);
    return next(event);
  });
}
