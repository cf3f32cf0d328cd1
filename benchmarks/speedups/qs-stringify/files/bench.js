'use strict';

const qs = require('./');

const list = (n, make) => Array.from({ length: n }, (_, i) => make(i));
const tokens = Object.fromEntries(list(10, (i) => [`t${i}`, 'aB3-xY9_'.repeat(40) + i]));
const dates = Object.fromEntries(list(20, (i) => [`d${i}`, new Date(1.7e12 + i * 864e5)]));

const start = process.cpuUsage();
for (let i = 0; i < 540; i++) qs.stringify(tokens);
for (let i = 0; i < 1400; i++) qs.stringify(dates, { encode: false });
const used = process.cpuUsage(start);
console.log(`time: ${((used.user + used.system) / 1000).toFixed(1)} ms`);
