"""Speed and memory, as ratios taken side by side: python -m benchmarks"""
