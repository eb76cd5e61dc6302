package agenttest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
)

const (
	width       = 64
	feedForward = 128
	endToken    = 2
)

// toyModel returns a GGUF file whose model answers any prompt with these
// tokens. Its one block is all zeros, so each token depends only on the one
// before it, through the embedding and the output matrix.
func toyModel(answer ...string) []byte {
	tokens, types := vocabulary(answer)
	first := len(tokens) - len(answer)
	embedding, output := make([]float32, len(tokens)*width), make([]float32, len(tokens)*width)
	for token := range tokens {
		embedding[token*width+max(token-first+1, 0)] = 1 // how much of the answer is said
	}
	for said := range answer {
		output[(first+said)*width+said] = 10
	}
	output[endToken*width+len(answer)] = 10

	ones, vocab := slices.Repeat([]float32{1}, width), uint64(len(tokens))
	square, wide := make([]float32, width*width), make([]float32, width*feedForward)
	return encodeGGUF(map[string]any{
		"general.architecture":                   "llama",
		"llama.block_count":                      uint32(1),
		"llama.context_length":                   uint32(ToyContext),
		"llama.embedding_length":                 uint32(width),
		"llama.feed_forward_length":              uint32(feedForward),
		"llama.attention.head_count":             uint32(2),
		"llama.attention.layer_norm_rms_epsilon": float32(1e-5),
		"tokenizer.ggml.model":                   "llama",
		"tokenizer.ggml.tokens":                  tokens,
		"tokenizer.ggml.scores":                  make([]float32, len(tokens)),
		"tokenizer.ggml.token_type":              types,
	}, []tensor{
		{"token_embd", []uint64{width, vocab}, embedding},
		{"output_norm", []uint64{width}, ones},
		{"output", []uint64{width, vocab}, output},
		{"blk.0.attn_norm", []uint64{width}, ones},
		{"blk.0.attn_q", []uint64{width, width}, square},
		{"blk.0.attn_k", []uint64{width, width}, square},
		{"blk.0.attn_v", []uint64{width, width}, square},
		{"blk.0.attn_output", []uint64{width, width}, square},
		{"blk.0.ffn_norm", []uint64{width}, ones},
		{"blk.0.ffn_gate", []uint64{width, feedForward}, wide},
		{"blk.0.ffn_up", []uint64{width, feedForward}, wide},
		{"blk.0.ffn_down", []uint64{feedForward, width}, wide},
	})
}

// vocabulary has the three special tokens, every byte, the mark of a space, and the words.
func vocabulary(words []string) (tokens []string, types []int32) {
	const normal, unknown, control, singleByte = 1, 2, 3, 6
	tokens, types = []string{"<unk>", "<s>", "</s>"}, []int32{unknown, control, control}
	for b := range 256 {
		tokens, types = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(types, singleByte)
	}
	for _, word := range append([]string{"▁"}, words...) {
		tokens, types = append(tokens, word), append(types, normal)
	}
	return tokens, types
}

type tensor struct {
	name  string
	shape []uint64
	data  []float32
}

// The format's numbers for the types of metadata.
const (
	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeString  uint32 = 8
	typeArray   uint32 = 9
)

func encodeGGUF(metadata map[string]any, tensors []tensor) []byte {
	const version, alignment, tensorFloat32 = uint32(3), 32, uint32(0)
	var f gguf
	f.put([]byte("GGUF"), version, uint64(len(tensors)), uint64(len(metadata)))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		f.putEntry(key, metadata[key])
	}
	offset := uint64(0) // every size here is a multiple of the alignment
	for _, t := range tensors {
		f.put(t.name+".weight", uint32(len(t.shape)), t.shape, tensorFloat32, offset)
		offset += 4 * uint64(len(t.data))
	}
	f.put(make([]byte, (alignment-f.Len()%alignment)%alignment))
	for _, t := range tensors {
		f.put(t.data)
	}
	return f.Bytes()
}

type gguf struct{ bytes.Buffer }

func (f *gguf) putEntry(key string, value any) {
	switch v := value.(type) {
	case uint32:
		f.put(key, typeUint32, v)
	case float32:
		f.put(key, typeFloat32, v)
	case string:
		f.put(key, typeString, v)
	case []int32:
		f.put(key, typeArray, typeInt32, uint64(len(v)), v)
	case []float32:
		f.put(key, typeArray, typeFloat32, uint64(len(v)), v)
	case []string:
		f.put(key, typeArray, typeString, uint64(len(v)))
		for _, s := range v {
			f.put(s)
		}
	}
}

func (f *gguf) put(values ...any) {
	for _, value := range values {
		if s, ok := value.(string); ok {
			f.put(uint64(len(s)), []byte(s))
		} else {
			_ = binary.Write(f, binary.LittleEndian, value) // a buffer takes any number
		}
	}
}
