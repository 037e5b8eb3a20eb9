"use strict";
// One case's probabilities, from each factor's columns on a grid and the model's coefficients. See calculator.py.
function makeCalculator(model) {
  const unpack = (text, Kind) => new Kind(Uint8Array.from(atob(text), c => c.charCodeAt(0)).buffer);
  const factors = model.factors.map(x => ({input: x.input, at: unpack(x.at, Float64Array), columns: unpack(x.columns, Float64Array)}));
  const coefficients = unpack(model.coefficients, model.delta ? Float64Array : Float32Array);
  const link = model.link && unpack(model.link, Float32Array);
  const sum = values => values.reduce((a, b) => a + b, 0), expit = x => 1 / (1 + Math.exp(-x));
  const heights = model.nodes.map(z => Math.exp(-z * z / 2)), weights = heights.map(h => h / sum(heights));

  function between(values, place) {
    const below = Math.max(0, Math.min(Math.floor(place), values.length - 2));
    return values[below] + Math.min(Math.max(place - below, 0), 1) * (values[below + 1] - values[below]);
  }

  function columnsOf({at, columns}, x) {
    const width = columns.length / at.length, row = i => Array.from(columns.subarray(i * width, (i + 1) * width));
    const above = at.findIndex(point => point >= x);
    if (at[above] === x) return row(above);
    const share = (x - at[above - 1]) / (at[above] - at[above - 1]), high = row(above);
    return row(above - 1).map((low, j) => low + share * (high[j] - low));
  }

  // Of the event, or of being above a cut: averaged over any groups.
  function chance(eta, spread) {
    const [low, high] = model.linkRange, logOdds = x => link ? between(link, (x - low) / (high - low) * (link.length - 1)) : x;
    return sum(model.nodes.map((z, i) => weights[i] * expit(logOdds(eta + spread * z))));
  }

  // The draw at `start` has each equation's coefficients, and then the matrix that scales the groups' effects.
  function probabilities(start, row, offset, varying) {
    const times = (x, from, stride = 1) => x.reduce((total, value, j) => total + value * coefficients[from + j * stride], 0);
    const etas = Array.from({length: model.equations}, (_, k) => times(row, start + k * row.length) + offset);
    const spread = Math.hypot(...varying.map((_, j) => times(varying, start + model.equations * row.length + j, varying.length)));
    if (model.cumulative || model.equations === 1) {
      const above = [1, ...etas.map(eta => chance(eta, spread)), 0];
      return above.slice(1).map((p, k) => above[k] - p);
    }
    const top = Math.max(0, ...etas), odds = [0, ...etas].map(eta => Math.exp(eta - top));
    return odds.map(x => x / sum(odds));
  }

  function summary(values) {
    if (!model.delta) {
      const sorted = Float64Array.from(values).sort();
      return [sum(values) / values.length, ...[0.025, 0.975].map(q => between(sorted, q * (values.length - 1)))];
    }
    const {within, between: apart, critical, step} = model.delta, inside = p => Math.min(Math.max(p, 1e-300), 1 - 1e-16);
    const [centre, ...moved] = values.map(p => Math.log(inside(p) / (1 - inside(p))));
    const variance = (from, to) => sum(moved.slice(from, to).map(x => ((x - centre) / step) ** 2));
    const ofTables = variance(within, within + apart), total = Math.max(variance(0, within), variance(within + apart)) + ofTables;
    const reach = between(critical, (critical.length - 1) * ofTables / (total || 1)) * Math.sqrt(total);
    return [values[0], expit(centre - reach), expit(centre + reach)];
  }

  // From each input's number or code to each class's probability and limits; or null where the model has none.
  return inputs => {
    const own = factors.map(factor => columnsOf(factor, inputs[factor.input]));
    const product = term => term.reduce((so, [f, skip]) => own[f].slice(skip).flatMap(x => so.map(y => x * y)), [1]);
    const design = ({intercept, terms}) => [...(intercept ? [1] : []), ...terms.flatMap(product)];
    const varying = model.groups.flatMap(group => design(group).slice(...group.place));
    const row = design(model.design).map((x, j) => (x - model.centre[j]) / model.scale[j]), offset = sum(model.offsets.map(f => own[f][0]));
    const told = model.null.every(n => Math.abs(sum(n.map((x, j) => x * row[j]))) <= 1e-3 * Math.hypot(...n) * Math.hypot(...row));
    if (!told || ![...row, offset, ...varying].every(Number.isFinite)) return null;
    const draws = [], linear = [1, ...row], columns = model.quadratic ? linear.flatMap((x, j) => linear.slice(j).map(y => x * y)) : linear;
    const size = model.equations * columns.length + varying.length ** 2;
    for (let start = 0; start < coefficients.length; start += size) draws.push(probabilities(start, columns, offset, varying));
    return draws[0].map((_, k) => summary(draws.map(p => p[k])));
  };
}
