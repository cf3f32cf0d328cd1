'use strict';

const qs = require('./');

const list = (n, make) => Array.from({ length: n }, (_, i) => make(i));
const nested = list(2000, (i) => `f${i}[a][b][c][d][e]=${i}`).join('&');
const repeated = list(1000, (i) => `id=${i}`).join('&');
const tokens = list(10, (i) => `t${i}=${'aB3-xY9_'.repeat(200)}`).join('&');

const start = process.cpuUsage();
for (let i = 0; i < 1; i++) qs.parse(nested, { parameterLimit: 5000 });
for (let i = 0; i < 4; i++) qs.parse(repeated);
for (let i = 0; i < 260; i++) qs.parse(tokens);
const used = process.cpuUsage(start);
console.log(`time: ${((used.user + used.system) / 1000).toFixed(1)} ms`);
