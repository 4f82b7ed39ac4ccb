// Runs before each script. It defines the script's globals, and returns what engine.rs and
// convert.rs call. An error's message must be one literal, or exception.rs hides it.
(host, isExpression) => {
  const digitsOf = (value) =>
    typeof value == "number" ? host.unrounded(value) : String(value);
  const checked = (text) => {
    if (text === undefined) {
      throw new RangeError("this is no exact decimal; pass a Decimal, a string or a BigInt");
    }
    return text;
  };
  const operand = (value) => checked(digitsOf(value));
  const calculate = (operator, a, b) =>
    new Decimal(checked(host.calculate(operator, operand(a), operand(b))));

  // The decimal that each number of this call stands for.
  const rounded = new Map();

  class Decimal {
    #text;
    constructor(value) { this.#text = checked(host.decimal(operand(value))); }
    add(other) { return calculate("+", this, other); }
    subtract(other) { return calculate("-", this, other); }
    multiply(other) { return calculate("*", this, other); }
    negate() { return this.multiply(-1); }
    abs() { return this.signum() < 0 ? this.negate() : this; }
    compareTo(other) { return checked(host.compare(this.#text, operand(other))); }
    signum() { return this.compareTo(0); }
    scale() { return host.scale(this.#text); }
    setScale(scale, mode = "UNNECESSARY") {
      const text = host.rescale(this.#text, scale, mode);
      if (text === undefined) {
        throw new RangeError("setScale needs a rounding mode, such as HALF_EVEN");
      }
      return new Decimal(text);
    }
    toString() { return this.#text; }
    toJSON() { return this.#text; }
    toPlainString() { return host.plain(this.#text); }
    doubleValue() { return Number(this.#text); }
    longValue() { return long(BigInt(this.setScale(0, "DOWN").toPlainString())); }
    intValue() {
      const number = Number(this.longValue());
      if (number != (number | 0)) throw new RangeError("a decimal is too large for intValue");
      return number;
    }

    [Symbol.toPrimitive](hint) {
      if (hint == "string" || (hint == "default" && isExpression)) return this.#text;
      if (hint == "default") {
        throw new TypeError("a Decimal has no + or ==; use add, compareTo or toString");
      }
      let number = this.doubleValue();
      const side = Number.isFinite(number) ? this.compareTo(String(number)) : NaN;
      if (isExpression) {
        // Moved off any number that a script can spell in 15 digits, it compares as the decimal does.
        if (side && Number(number.toPrecision(15)) == number) {
          number += side * (Math.abs(number) * Number.EPSILON || Number.MIN_VALUE);
        }
        const other = rounded.get(number);
        rounded.set(number, this);
        if (!other || this.compareTo(other) == 0) return number;
      } else if (side === 0) {
        return number;
      }
      throw new RangeError("a number cannot hold this Decimal; use compareTo, add or multiply");
    }
  }

  const isSafe = (big) => -Number.MAX_SAFE_INTEGER <= big && big <= Number.MAX_SAFE_INTEGER;
  const long = (big) => (isExpression && isSafe(big) ? Number(big) : big);
  const hexOf = (view) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength).toHex();

  // Java's objects, as Graal.js shows them.
  class JavaList extends Array {
    size() { return this.length; }
    isEmpty() { return this.length == 0; }
    get(index) { return this[index]; }
  }
  class JavaObject {
    #results;
    constructor(results) { this.#results = results; }
    field(name) { return this.#results.fields.find((it) => it.name() === name) ?? null; }
    toString() { return this.#results.getName ? this.#results.name : "[object Object]"; }
    static {
      const methods = "name getName version doc type isOptional parameters fields index schema";
      for (const name of methods.split(" ")) {
        this.prototype[name] = function () { return this.#results[name]; };
      }
    }
  }

  const digest = (secret, data, { algorithm = "SHA-256", encoding = "hex" } = {}) => {
    const isBytes = ArrayBuffer.isView(data);
    const isText = ["string", "number", "bigint"].includes(typeof data) || data instanceof Decimal;
    if (!isBytes && !isText) {
      throw new TypeError("only a string, a number, a Decimal or bytes can be hashed");
    }
    const hex = host.digest(secret, algorithm, isBytes, isBytes ? hexOf(data) : String(data));
    if (hex === undefined) {
      throw new RangeError("the algorithm is not SHA-256, SHA-384 or SHA-512");
    }
    if (encoding == "hex") return hex;
    const bytes = Uint8Array.fromHex(hex);
    if (encoding == "bytes") return bytes;
    if (encoding == "base64") return bytes.toBase64();
    if (encoding == "base64url") return bytes.toBase64({ alphabet: encoding, omitPadding: true });
    throw new RangeError("the encoding is not hex, base64, base64url or bytes");
  };

  globalThis.Decimal = Decimal;
  if (!isExpression) {
    globalThis.options = Object.freeze(host.options);
    globalThis.hash = (data, how) => digest(undefined, data, how);
    globalThis.hmac = (secret, data, how) => {
      if (!host.secrets.includes(secret)) {
        throw new RangeError("hmac's first argument is not the name of one of the secrets");
      }
      return digest(secret, data, how);
    };
  }

  const rowsOf = (value, names) => {
    if (value === null || Object.getPrototypeOf(value) !== Object.prototype) return [];
    return names.length ? names.map((name) => value[name]).filter(Boolean) : [value];
  };
  const onRecords = (transform) => (record, names) => {
    const rows = Object.freeze(rowsOf(record.value, names));
    const result = transform({ ...record, rows });
    if (result === null || typeof result != "object") return result;
    if ("rows" in result && result.rows !== rows) {
      throw new TypeError("rows cannot be replaced; set the fields of each row");
    }
    const { topic, key, value, headers } = result;
    return { topic, key, value, headers };
  };

  let script;
  return {
    start(entry, takesRecords) {
      if (typeof entry != "function") {
        throw new TypeError("it needs transformField with the option fields, and else transform");
      }
      script = takesRecords ? onRecords(entry) : entry;
    },
    call(...values) {
      rounded.clear();
      return script(...values);
    },
    decimal: (text) => new Decimal(text),
    date: (millis) => new Date(millis),
    list: (items) => (isExpression ? JavaList.from(items) : items),
    object: (results) => new JavaObject(results),
    define(object, name, value) {
      Object.defineProperty(object, name, { value, writable: true, enumerable: true, configurable: true });
    },
    unknown(object, name) {
      const get = () => {
        throw new Error("it reads a column whose value is not known, because the CD table lacks it");
      };
      Object.defineProperty(object, name, { get, set() {}, configurable: true });
    },
    describe(value) {
      if (value instanceof Decimal) return ["decimal", value.toString()];
      if (value instanceof Date) return ["date", value.getTime()];
      if (ArrayBuffer.isView(value)) return ["bytes", hexOf(value)];
      if (Array.isArray(value)) return ["list", value.length];
      return [typeof value];
    },
    refuse(isTooDeep) {
      if (isTooDeep) throw new RangeError("the result contains itself, or is nested too deep");
      throw new RangeError("the result has a symbol, a function, an invalid date or too many digits");
    },
  };
};
