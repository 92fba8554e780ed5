// The runtime finds its WebAssembly beside its own file, so Vite must leave that where it is.
export default { optimizeDeps: { exclude: ["onnxruntime-web"] } };
