// Calls a suite's JavaScript as promptfoo does. Reads calls.json and writes results.json, both beside this file.
const fs = require("fs");
const path = require("path");
const { createRequire, syncBuiltinESMExports } = require("module");
const { fileURLToPath, pathToFileURL } = require("url");

function compile(code, names) {
  if (code.trimEnd().includes("\n")) return new Function(...names, code);
  // One line is an expression, perhaps after declarations. Only the compiler knows which semicolon ends those.
  const line = code.trim().replace(/[;\s]+$/, "");
  if (/^(const|let|var)\s/.test(line)) {
    for (let end = line.lastIndexOf(";"); end > 0; end = line.lastIndexOf(";", end - 1)) {
      try {
        new Function(line.slice(0, end));
        return new Function(...names, `${line.slice(0, end)}; return ${line.slice(end + 1)}`);
      } catch {}
    }
  }
  return new Function(...names, `return ${line}`);
}

async function load(call) {
  if (!call.file) {
    const inline = compile(call.code, ["output", "context", "process"]);
    const mainModule = { require: createRequire(path.join(call.folder, "index.js")) };
    const shim = Object.create(process, { mainModule: { value: mainModule } });
    return (output, context) => inline(output, context, shim);
  }
  const module = await import(pathToFileURL(call.file));
  const exported = module.default?.default ?? module.default;
  const found = call.function ? (module[call.function] ?? exported?.[call.function]) : exported;
  if (typeof found !== "function") throw new Error(`${path.basename(call.file)} exports no such function`);
  return found;
}

async function result(call) {
  let run;
  try {
    run = await load(call);
  } catch (error) {
    return { broken: String(error) };
  }
  try {
    return { value: (await run(call.output, call.context)) ?? null };
  } catch (error) {
    const cause = error?.cause ?? error;
    const said = cause === error ? String(error) : `${error} (${cause})`;
    // A package, file or server that is missing, which no answer could mend.
    const ofTheMachine = cause?.syscall && !(cause.path && String(call.output).includes(cause.path));
    if (ofTheMachine || /MODULE_NOT_FOUND/.test(error?.code)) return { broken: said };
    return { thrown: said, undefined: error instanceof ReferenceError };
  }
}

// Code may catch the error, or only ask whether a file exists, and then give a verdict that means nothing.
function noteMisses(missed) {
  const note = (file) => missed.push(path.resolve(file instanceof URL ? fileURLToPath(file) : String(file)));
  const apply = (original, self, given) => {
    const done = given.at(-1);
    if (typeof done === "function") {
      given[given.length - 1] = (first, ...rest) => {
        if (first instanceof Error || first === false) note(given[0]);
        return done(first, ...rest);
      };
    }
    try {
      const value = Reflect.apply(original, self, given);
      if (value === false) note(given[0]);
      if (value instanceof Promise) value.catch(() => note(given[0]));
      return value;
    } catch (error) {
      note(given[0]);
      throw error;
    }
  };
  const reads = /^(readFile|readdir|open|stat|access|exists)(Sync)?$/;
  for (const owner of [fs, fs.promises]) {
    for (const name of Object.keys(owner)) if (reads.test(name)) owner[name] = new Proxy(owner[name], { apply });
  }
  syncBuiltinESMExports();
}

async function main() {
  const results = [];
  const missed = [];
  noteMisses(missed);
  for (const call of JSON.parse(fs.readFileSync(path.join(__dirname, "calls.json"), "utf8"))) {
    process.chdir(call.folder);
    results.push({ ...(await result(call)), missed: missed.splice(0) });
  }
  fs.writeFileSync(path.join(__dirname, "results.json"), JSON.stringify(results));
  process.exit(0);
}

main();
