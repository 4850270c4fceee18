#pragma once

#include "rewrite/pass.h"
#include "rewrite/patterns.h"

// Attention, and the rotary embeddings before it. docs/contributing/optimizer.md lists what these assume.

namespace tf2onnx {

// Gives the heads the sizes that the model means, so that all layers share them.
void SimplifyHeadSizes(Graph& graph, PassContext& context);

// Gives the scores of jax.nn.dot_product_attention the usual four axes, at any opset.
void AddGroupedAttentionPatterns(PatternSet& patterns);
void AddRotaryPatterns(PatternSet& patterns);
// Makes an Attention node with operands of shape [batch, heads, length, size].
void AddAttentionPatterns(PatternSet& patterns);
// Grows a cache that holds keys and values in one tensor without taking it apart first.
void AddStackedCachePatterns(PatternSet& patterns);
// The node then takes over the scale, the cache and the Transposes around it.
void AddAttentionOperandPatterns(PatternSet& patterns);
// Without those Transposes, two of the three projections can do without their bias.
void AddAttentionBiasPatterns(PatternSet& patterns);

}  // namespace tf2onnx
