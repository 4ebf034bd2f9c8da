"""Whether bfloat16 pays on this hardware."""

import torch


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Without AMX it is slower than float32, even on a processor that lists avx512_bf16.
    return bool(torch.cpu.get_capabilities().get("amx_bf16"))
