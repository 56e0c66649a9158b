// Sends a process's connections to one loopback port through another. A broker names its own address, so a proxy in
// the list of brokers would be passed by.
const { Socket } = require("node:net");

const [from, to] = process.env.DETOUR.split(">").map(Number);
const { connect } = Socket.prototype;

Socket.prototype.connect = function (...args) {
  const [options] = args.flat();
  if (Number(options.port) === from) options.port = to;
  return connect.apply(this, args);
};
