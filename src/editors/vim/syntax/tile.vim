" The tile language.
if exists('b:current_syntax')
    finish
endif

syntax keyword tileKeyword import const fn kernel grid let var if else for while in by with static break continue return
syntax keyword tileType bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 e4m3 e5m2 e2m1 e8m0
syntax keyword tileConstant none true false inf nan sm_count
syntax match tileFunction /\<\h\w*\ze\s*(/
" These words are special only before a name.
syntax match tileKeyword /\<\%(out\|inout\|role\)\ze\s\+\%(\%(in\|by\|with\|if\)\>\)\@!\h/
syntax match tileNumber /\<\%(0[xX][0-9a-fA-F_]\+\|\d[0-9_]*\%(\.\d[0-9_]*\)\=\%([eE][+-]\=\d[0-9_]*\)\=\)\>/
syntax match tileOperator /@\|+:\|\.\./
syntax region tileString start=/"/ skip=/\\./ end=/"\|$/
syntax match tileComment "//.*" contains=@Spell
syntax region tileComment start="/\*" end="\*/" contains=@Spell

for s:group in ['Keyword', 'Type', 'Constant', 'Function', 'Number', 'Operator', 'String', 'Comment']
    execute 'highlight default link tile' . s:group s:group
endfor

let b:current_syntax = 'tile'
