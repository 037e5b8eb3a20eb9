"""Simulations with a known truth: how often each interval covers it, and each check cries wolf or misses."""
