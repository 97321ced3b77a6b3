// Numbers as text.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

const commas = (number, decimals = 0) =>
  number.toLocaleString("en-US", { maximumFractionDigits: decimals });

const unitPower = (bytes) => Math.floor(Math.log2(Math.max(bytes, 1)) / 10);

/** "1.5 KiB", with enough digits to tell apart sizes that differ by `resolution`. */
function roughBytes(bytes, resolution = Infinity) {
  const power = unitPower(bytes);
  const unit = 1024 ** power;
  const decimals = Math.max(2, Math.ceil(Math.log10(unit / resolution)));
  return `${commas(bytes / unit, decimals)} ${UNITS[power]}`;
}

/** "1,536 bytes (1.5 KiB)", from a BigInt. */
function exactBytes(bytes) {
  const exact = `${commas(bytes)} ${bytes === 1n ? "byte" : "bytes"}`;
  return bytes < 1024n ? exact : `${exact} (${roughBytes(Number(bytes))})`;
}

const counted = (count, noun) => `${commas(count)} ${noun}${count === 1 ? "" : "s"}`;

const lifetime = ({ times }, { start, end }) => `[${times[start]}, ${times[end]})`;
