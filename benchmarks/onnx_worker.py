"""onnx_worker.py THREADS MODEL INPUTS OUTPUT: ONNX Runtime's side of models_compare.py."""

import sys
import time

import onnxruntime
from safetensors.numpy import load_file, save_file


def serve(threads: str, model: str, inputs_path: str, output_path: str) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = int(threads)
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = load_file(inputs_path)
    save_file({"output": session.run(None, inputs)[0]}, output_path)
    print(f"ONNX Runtime {onnxruntime.__version__}", flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        for _ in range(int(line.split()[1])):
            session.run(None, inputs)
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
