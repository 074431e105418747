// The attributes that place a window over an image, for rows whose lowering calls Conv or a pool.
#ifndef LAP_IMPORT_ONNX_WINDOWS_H
#define LAP_IMPORT_ONNX_WINDOWS_H

#define LAP_ONNX_WINDOW "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER| dilations kernel_shape pads strides"

#endif
