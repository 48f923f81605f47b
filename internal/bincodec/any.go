package bincodec

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"time"
)

// The tags of the types that an interface may hold. They are stored: add at the end.
const (
	tagNil byte = iota
	tagBool
	tagString
	tagInt
	tagInt8
	tagInt16
	tagInt32
	tagInt64
	tagUint
	tagUint8
	tagUint16
	tagUint32
	tagUint64
	tagFloat32
	tagFloat64
	tagNumber
	tagTime
	tagBytes
	tagList
	tagObject
)

func appendAny(dst []byte, v any, depth int) (_ []byte, err error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	switch v := v.(type) {
	case nil:
		dst = append(dst, tagNil)
	case bool:
		if dst = append(dst, tagBool, 0); v {
			dst[len(dst)-1] = 1
		}
	case string:
		dst = appendString(append(dst, tagString), v)
	case int:
		dst = binary.AppendVarint(append(dst, tagInt), int64(v))
	case int8:
		dst = binary.AppendVarint(append(dst, tagInt8), int64(v))
	case int16:
		dst = binary.AppendVarint(append(dst, tagInt16), int64(v))
	case int32:
		dst = binary.AppendVarint(append(dst, tagInt32), int64(v))
	case int64:
		dst = binary.AppendVarint(append(dst, tagInt64), v)
	case uint:
		dst = binary.AppendUvarint(append(dst, tagUint), uint64(v))
	case uint8:
		dst = append(dst, tagUint8, v)
	case uint16:
		dst = binary.AppendUvarint(append(dst, tagUint16), uint64(v))
	case uint32:
		dst = binary.AppendUvarint(append(dst, tagUint32), uint64(v))
	case uint64:
		dst = binary.AppendUvarint(append(dst, tagUint64), v)
	case float32:
		dst = binary.LittleEndian.AppendUint32(append(dst, tagFloat32), math.Float32bits(v))
	case float64:
		dst = binary.LittleEndian.AppendUint64(append(dst, tagFloat64), math.Float64bits(v))
	case json.Number:
		dst = appendString(append(dst, tagNumber), string(v))
	case time.Time:
		dst = appendTime(append(dst, tagTime), v)
	case []byte:
		dst = appendBytes(append(dst, tagBytes), v)
	case []any:
		dst = appendCount(append(dst, tagList), len(v), v == nil)
		for _, elem := range v {
			if dst, err = appendAny(dst, elem, depth+1); err != nil {
				break
			}
		}
	case map[string]any:
		dst = appendCount(append(dst, tagObject), len(v), v == nil)
		for key, elem := range v {
			if dst, err = appendAny(appendString(dst, key), elem, depth+1); err != nil {
				break
			}
		}
	default:
		err = fmt.Errorf("an interface holds %T, but can be stored only with nil, a bool, string, number, "+
			"json.Number, time.Time, []byte, []any or map[string]any in it; use a concrete type", v)
	}
	return dst, err
}

func (r *reader) any() any {
	switch r.byte() {
	case tagNil:
	case tagBool:
		return r.bool()
	case tagString:
		return r.string()
	case tagInt:
		return int(r.varint())
	case tagInt8:
		return readInt[int8](r)
	case tagInt16:
		return readInt[int16](r)
	case tagInt32:
		return readInt[int32](r)
	case tagInt64:
		return r.varint()
	case tagUint:
		return uint(r.uvarint())
	case tagUint8:
		return r.byte()
	case tagUint16:
		return readUint[uint16](r)
	case tagUint32:
		return readUint[uint32](r)
	case tagUint64:
		return r.uvarint()
	case tagFloat32:
		return math.Float32frombits(r.fixed32())
	case tagFloat64:
		return math.Float64frombits(r.fixed64())
	case tagNumber:
		return json.Number(r.string())
	case tagTime:
		return r.time()
	case tagBytes:
		return r.bytes()
	case tagList:
		return r.list()
	case tagObject:
		return r.object()
	default:
		r.fail(errRange)
	}
	return nil
}

func (r *reader) list() []any {
	const least = 1 // a tag
	n, isNil := r.count(least)
	if isNil {
		return nil
	}
	list := make([]any, n)
	r.depth++
	for i := 0; i < n && r.next(least); i++ {
		list[i] = r.any()
	}
	r.depth--
	return list
}

func (r *reader) object() map[string]any {
	const least = 2 // a key's length and a tag
	n, isNil := r.count(least)
	if isNil {
		return nil
	}
	object := make(map[string]any, n)
	r.depth++
	for ; n > 0 && r.next(least); n-- {
		key := r.string()
		object[key] = r.any()
	}
	r.depth--
	return object
}
